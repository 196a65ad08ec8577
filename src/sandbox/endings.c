#include "sandbox/endings.h"

#include <string.h>

enum { TRIAL_MS = 60000, MOST_KEPT = 64 << 10 };

static const struct {
    const char *name;
    const char *code;
} endings[] = {
    {"an exit code", "raise SystemExit(3)"},
    {"an exception", "raise ValueError('trial')"},
    {"atexit and a thread", "import atexit, threading\n"
                            "atexit.register(print, 'last')\n"
                            "threading.Thread(target=lambda: (threading.main_thread().join(), print('late'))).start()"},
    {"an exit message and a finaliser", "class Kept:\n"
                                        "    def __del__(self): print('gone')\n"
                                        "kept = Kept()\n"
                                        "raise SystemExit('trial')"},
};

struct trial {
    struct outcome outcome;
    struct buffer streams[2];
};

static void trial_free(struct trial *trial)
{
    buffer_free(&trial->streams[0]);
    buffer_free(&trial->streams[1]);
}

static void keep_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct buffer *kept = &((struct trial *)context)->streams[stream == SANDPOOL_STDERR];
    kept->failed |= kept->size + size > MOST_KEPT;
    buffer_append(kept, bytes, size);
}

static int run_trial(struct sandbox *sandbox, const char *code, enum wire_server server, int cancel_fd,
                     struct trial *trial, sandpool_error **error)
{
    char path[128];
    snprintf(path, sizeof path, WIRE_UNNAMED_BLOCK "%s", sandbox->python->extension);
    const struct execution execution = {
        .command = &sandbox->python->command,
        .path = path,
        .source = code,
        .server = server,
        .timeout_ms = TRIAL_MS,
        .cancel_fd = cancel_fd,
        .output = keep_output,
        .context = trial,
    };
    TRY(sandbox_execute(sandbox, &execution, &trial->outcome, error));
    return trial->outcome.ending == ENDING_CANCELLED ? fail_cancelled(error) : 0;
}

static bool streams_agree(const struct buffer *plain, const struct buffer *forked)
{
    return !plain->failed && !forked->failed && plain->size == forked->size &&
           memcmp(buffer_text(plain), buffer_text(forked), plain->size) == 0;
}

static bool trials_agree(const struct trial *plain, const struct trial *forked)
{
    return plain->outcome.ending == ENDING_EXITED && forked->outcome.ending == ENDING_EXITED &&
           plain->outcome.value == forked->outcome.value && streams_agree(&plain->streams[0], &forked->streams[0]) &&
           streams_agree(&plain->streams[1], &forked->streams[1]);
}

int endings_compare(struct sandbox *sandbox, int cancel_fd, const char **fault, sandpool_error **error)
{
    *fault = NULL;
    for (size_t i = 0; i < COUNT(endings) && !*fault; i++) {
        AUTO(trial_free) struct trial plain = {0};
        TRY(run_trial(sandbox, endings[i].code, WIRE_NO_SERVER, cancel_fd, &plain, error));
        for (enum wire_server server = WIRE_PLAIN_SERVER; server <= sandbox->best_server && !*fault; server++) {
            AUTO(trial_free) struct trial forked = {0};
            TRY(run_trial(sandbox, endings[i].code, server, cancel_fd, &forked, error));
            *fault = trials_agree(&plain, &forked) ? NULL : endings[i].name;
        }
    }
    return 0;
}
