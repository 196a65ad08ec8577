#include "backend/command/backend.h"

#include "backend/command/contract.h"
#include "backend/warden_files.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/process.h"
#include "config/places.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Root's state folder is closed to the user that the sandboxes run as. */
#define ROOTS_FILES_PARENT "/var/cache"

enum { EXIT_GRACE_MS = 5000 };

struct command_backend {
    struct backend backend;
    const struct engine_settings *settings;
    struct buffer files_parent;
};

struct command_link {
    struct link link;
    pid_t pid;
    int complaints; /* its stderr: a file, which cannot fill up and stall it, and of which only the start is kept */
    struct buffer last_words;
};

static ssize_t link_outcome(ssize_t moved)
{
    return moved > 0 ? moved : moved < 0 && errno == EAGAIN ? 0 : -1;
}

static ssize_t link_receive(struct link *link, char *bytes, size_t size)
{
    struct command_link *own = (struct command_link *)link;
    ssize_t got = link_outcome(recv(link->fd, bytes, size, MSG_DONTWAIT));
    char words[1024];
    if (got == 0 && lseek(own->complaints, 0, SEEK_END) > (off_t)sizeof words &&
        ftruncate(own->complaints, sizeof words) < 0)
        return -1;
    ssize_t said = got < 0 && own->last_words.size == 0 ? pread(own->complaints, words, sizeof words, 0) : 0;
    if (said > 0)
        link_keep_words(&own->last_words, words, (size_t)said);
    return got;
}

static ssize_t link_send(struct link *link, const char *bytes, size_t size)
{
    return link_outcome(send(link->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static const char *link_last_words(struct link *link)
{
    return buffer_text(&((const struct command_link *)link)->last_words);
}

static void link_destroy(struct link *link)
{
    struct command_link *own = (struct command_link *)link;
    /* Not only close: a fork of the program may hold a copy. */
    shutdown(link->fd, SHUT_RDWR);
    if (own->pid > 0)
        process_finish(own->pid, clock_after_ms(EXIT_GRACE_MS), -1);
    close_p(&link->fd);
    close_p(&own->complaints);
    buffer_free(&own->last_words);
    free(own);
}

static const struct link_ops link_ops = {link_receive, link_send, link_last_words, link_destroy};

static int launch(struct command_link *own, const char *const *command, const char *const *environment,
                  sandpool_error **error)
{
    int stream[2];
    own->complaints = memfd_create("stderr", MFD_CLOEXEC);
    if (fcntl(own->complaints, F_SETFL, O_APPEND) < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) < 0)
        return fail_errno(error, "cannot start a sandbox");
    AUTO(close_p) int far_stream = stream[1];
    own->link.fd = stream[0];
    own->pid = process_start(command, environment, (int[]){far_stream, far_stream, own->complaints});
    return own->pid > 0 ? 0
                        : fail(error, SANDPOOL_E_ENGINE, "cannot run %s: %s; check engine.command", command[0],
                               strerror(-own->pid));
}

static const char **compose_command(const struct engine_settings *settings, const char *warden_folder,
                                    struct arena *arena)
{
    if (settings->backend == BACKEND_COMMAND)
        return arena_extend(arena, settings->command.items, settings->command.count, 1, sizeof(char *));
    AUTO(buffer_free) struct buffer script = {0};
    buffer_printf(&script, "%s/current/local.sh", warden_folder);
    const char *words[] = {"/bin/sh", arena_text(arena, buffer_text(&script))};
    return words[1] ? arena_extend(arena, words, COUNT(words), 1, sizeof *words) : NULL;
}

static int start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error)
{
    (void)cancel_fd;
    const struct command_backend *owner = (struct command_backend *)backend;
    AUTO(buffer_free) struct buffer warden_folder = {0};
    TRY(warden_files_unpack(owner->files_parent.data, &warden_folder, error));
    struct command_link *own = malloc(sizeof *own);
    if (!own)
        return fail_memory(error);
    *own = (struct command_link){{&link_ops, .fd = -1}, .complaints = -1};
    AUTO(link_destroy_p) struct link *made = &own->link;
    snprintf(made->name, sizeof made->name, "sandpool-%.16s", id_random().text);
    if (owner->settings->limits == LIMITS_RLIMITS)
        made->traits = (struct traits){.by_rlimit = 1U << WAIVE_MEMORY | 1U << WAIVE_PIDS,
                                       .waived = 1U << WAIVE_SWAP | 1U << WAIVE_CPUS};
    made->traits.is_child = true;
    made->traits.is_gvisor = sandbox_is_gvisor(profile);
    made->traits.by_rlimit |= (unsigned)made->traits.is_gvisor << WAIVE_PIDS;
    AUTO(arena_free) struct arena arena = {0};
    const char **command = compose_command(owner->settings, warden_folder.data, &arena);
    const char **environment = contract_environment(
        &(struct contract){owner->settings, profile, image, warden_folder.data, made->name}, &arena);
    if (!command || !environment)
        return fail_memory(error);
    TRY(launch(own, command, environment, error));
    *link = TAKE(made);
    return 0;
}

static int find_image(struct backend *backend, const struct profile *profile, enum pull_rule rule,
                      const struct watch *watch, struct image *image, sandpool_error **error)
{
    (void)rule, (void)watch;
    if (((struct command_backend *)backend)->settings->backend == BACKEND_LOCAL && (profile->image || profile->runtime))
        return fail(
            error, SANDPOOL_E_INVALID,
            "the back end 'local' runs this host's own programs; take 'image' and 'runtime' out of profile '%s'",
            profile->name);
    buffer_append_text(&image->name, profile->image ? profile->image : "host");
    buffer_append_text(&image->id, buffer_text(&image->name));
    return image->id.failed ? fail_memory(error) : 0;
}

/* A warden ends with its stream, and nothing else keeps a record of it. */
static int sweep(struct backend *backend, sandpool_error **error)
{
    (void)backend, (void)error;
    return 0;
}

static int describe(struct backend *backend, struct buffer *text, sandpool_error **error)
{
    const struct engine_settings *settings = ((struct command_backend *)backend)->settings;
    buffer_printf(text, "%s, with %s", settings->backend == BACKEND_LOCAL ? "bubblewrap" : settings->command.items[0],
                  settings->limits == LIMITS_RLIMITS ? "rlimits on each process" : "a cgroup");
    return text->failed ? fail_memory(error) : 0;
}

static void close_backend(struct backend *backend)
{
    buffer_free(&((struct command_backend *)backend)->files_parent);
    free(backend);
}

DEFINE_RELEASE(struct backend, close_backend)

static const struct backend_ops backend_ops = {find_image, start, sweep, describe, .close = close_backend};

int command_backend_open(const sandpool_config *config, struct backend **backend, sandpool_error **error)
{
    struct command_backend *own = malloc(sizeof *own);
    if (!own)
        return fail_memory(error);
    *own = (struct command_backend){{.ops = &backend_ops}, .settings = &config->engine};
    AUTO(close_backend_p) struct backend *made = &own->backend;
    if (geteuid() == 0)
        buffer_append_text(&own->files_parent, ROOTS_FILES_PARENT);
    else
        TRY(config_state_folder(config, &own->files_parent, error));
    if (own->files_parent.failed)
        return fail_memory(error);
    *backend = TAKE(made);
    return 0;
}
