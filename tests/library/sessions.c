/* Uses a warm pool and its sessions as another program would. Its argument names the part to try. */
#include "expect.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_S = 120, TEXT_SIZE = 1024 };

static sandpool_pool *pool;
static char session[SANDPOOL_SESSION_ID_SIZE];

static void append(char text[TEXT_SIZE], const void *bytes, size_t size)
{
    size_t used = strlen(text);
    EXPECT(used + size < TEXT_SIZE);
    memcpy(text + used, bytes, size);
    text[used + size] = '\0';
}

/* `in` is a session, or NULL. */
static sandpool_request *new_request(const char *in)
{
    sandpool_request *request = NULL;
    OK(sandpool_request_new(&request, &error));
    if (in)
        OK(sandpool_request_set_session(request, in, &error));
    return request;
}

/* The output of a shell block that must succeed. It lasts until the next call. */
static const char *run(const char *in, const char *code)
{
    static char output[TEXT_SIZE];
    sandpool_request *request = new_request(in);
    sandpool_result *result = NULL;
    OK(sandpool_request_add_block(request, "sh", code, strlen(code), &error));
    OK(sandpool_run(pool, request, &result, &error));
    expect(sandpool_result_status(result) == SANDPOOL_OK, code, __LINE__);
    snprintf(output, sizeof output, "%s", sandpool_result_output(result, NULL));
    sandpool_result_free(result);
    sandpool_request_free(request);
    return output;
}

static const sandpool_event *next_event(sandpool_channel *channel)
{
    const sandpool_event *event = NULL;
    OK(sandpool_channel_read(channel, PATIENCE_S, &event, &error));
    EXPECT(event->kind != SANDPOOL_EVENT_NONE);
    return event;
}

struct transcript {
    char output[TEXT_SIZE], errors[TEXT_SIZE];
    sandpool_exit exit;
};

/* Reads a channel to its end, and closes it. */
static struct transcript drain(sandpool_channel *channel)
{
    struct transcript all = {.exit.code = -1};
    for (const sandpool_event *event = NULL; (event = next_event(channel))->kind != SANDPOOL_EVENT_END;) {
        if (event->kind == SANDPOOL_EVENT_EXIT)
            all.exit = event->exit;
        else if (event->size > 0)
            append(event->kind == SANDPOOL_EVENT_STDERR ? all.errors : all.output, event->bytes, event->size);
    }
    sandpool_channel_close(channel);
    return all;
}

static void await_output(sandpool_channel *channel, const char *wanted)
{
    for (char seen[TEXT_SIZE] = ""; !strstr(seen, wanted);) {
        const sandpool_event *event = next_event(channel);
        expect(event->size > 0, wanted, __LINE__);
        append(seen, event->bytes, event->size);
    }
}

/* Frees the request. */
static uint64_t start(sandpool_request *request, const char *line, sandpool_channel **channel)
{
    uint64_t number = 0;
    OK(sandpool_request_set_shell_line(request, line, &error));
    OK(sandpool_process_start(pool, request, &number, channel, &error));
    sandpool_request_free(request);
    return number;
}

static void note_process(void *context, const sandpool_process *process)
{
    char line[64];
    snprintf(line, sizeof line, "%d:%s ", (int)process->number,
             process->is_running ? "running" : sandpool_status_name(process->exit.status));
    append(context, line, strlen(line));
}

static bool is_after(uint64_t number, double seconds, const char *wanted)
{
    char state[TEXT_SIZE] = "";
    OK(sandpool_process_wait(pool, session, number, seconds, note_process, state, &error));
    return strstr(state, wanted);
}

static void note_entry(void *context, const sandpool_entry *entry)
{
    char line[TEXT_SIZE];
    if (S_ISREG(entry->mode))
        snprintf(line, sizeof line, "[%s %o %d]", entry->path, entry->mode & 0777, (int)entry->size);
    else
        snprintf(line, sizeof line, "[%s>%s]", entry->path, entry->target);
    append(context, line, strlen(line));
}

static void try_reuse(void)
{
    /* The config has room for two sandboxes, and the session holds one. */
    char first[TEXT_SIZE];
    const char *name_it = "test ! -e left && touch left && stat -c %y /proc/1 && readlink /proc/self/ns/pid";
    snprintf(first, sizeof first, "%s", run(NULL, name_it));
    EXPECT(strcmp(run(NULL, name_it), first) == 0);
    EXPECT(strcmp(run(session, name_it), first) != 0);
    FAILS(sandpool_pool_warm(pool, &error), SANDPOOL_E_INVALID);
    char other[SANDPOOL_SESSION_ID_SIZE];
    FAILS(sandpool_session_open(pool, NULL, other, &error), SANDPOOL_E_BUSY);
    FAILS(sandpool_session_open(pool, "absent", other, &error), SANDPOOL_E_INVALID);
}

static void try_names(void)
{
    char again[SANDPOOL_SESSION_ID_SIZE];
    OK(sandpool_session_close(pool, session, &error));
    FAILS(sandpool_session_restart(pool, session, &error), SANDPOOL_E_GONE);
    FAILS(sandpool_session_cancel(pool, "nobody", &error), SANDPOOL_E_NOT_FOUND);
    sandpool_request *request = new_request(NULL);
    OK(sandpool_request_set_session_name(request, "work", &error));
    OK(sandpool_request_set_session_idle(request, 300, &error));
    OK(sandpool_request_add_session_label(request, "team", "red", &error));
    OK(sandpool_request_set_variable(request, "COLOUR", "blue", &error));
    OK(sandpool_session_open_with(pool, request, session, &error));
    OK(sandpool_session_open_with(pool, request, again, &error));
    sandpool_request_free(request);
    EXPECT(strcmp(session, again) == 0);
    run(session, "echo $COLOUR >kept");
    OK(sandpool_session_cancel(pool, "work", &error));
    EXPECT(strcmp(run("work", "cat kept"), "blue\n") == 0);
}

static void try_files(void)
{
    char seen[TEXT_SIZE] = "";
    bool is_whole = false;
    sandpool_channel *channel = NULL;
    OK(sandpool_session_write(pool, session, "a/b.txt", "0123456789", 10, 0640, &error));
    OK(sandpool_session_read(pool, session, "/workspace/a/b.txt", 2, 3, &channel, &error));
    EXPECT(strcmp(drain(channel).output, "234") == 0);
    OK(sandpool_session_make_folder(pool, session, "c/d", &error));
    OK(sandpool_session_move(pool, session, "a/b.txt", "c/d/e.txt", &error));
    EXPECT(strcmp(run(session, "ln -s d c/link && cat c/d/e.txt"), "0123456789") == 0);
    OK(sandpool_session_list(pool, session, "c", 2, note_entry, seen, &is_whole, &error));
    EXPECT(is_whole && strstr(seen, "[d>]") && strstr(seen, "[d/e.txt 640 10]") && strstr(seen, "[link>d]"));
    *seen = '\0';
    OK(sandpool_session_stat(pool, session, "c/link", note_entry, seen, &error));
    EXPECT(strstr(seen, "link>d]"));
    FAILS(sandpool_session_stat(pool, session, "a/b.txt", note_entry, seen, &error), SANDPOOL_E_NOT_FOUND);
    FAILS(sandpool_session_write(pool, session, "../out", "", 0, 0644, &error), SANDPOOL_E_INVALID);
    FAILS(sandpool_session_remove(pool, session, "c", false, &error), SANDPOOL_E_INVALID);
    OK(sandpool_session_remove(pool, session, "c", true, &error));
    EXPECT(strcmp(run(session, "ls"), "a\n") == 0);
}

static void try_archives(void)
{
    FILE *tar = tmpfile();
    EXPECT(tar);
    run(session, "mkdir -p from/deep && seq 100000 >from/deep/numbers && echo hi >from/run && chmod 755 from/run");
    OK(sandpool_session_pack(pool, session, "from", fileno(tar), &error));
    EXPECT(lseek(fileno(tar), 0, SEEK_SET) == 0);
    OK(sandpool_session_unpack(pool, session, "to", fileno(tar), &error));
    EXPECT(strcmp(run(session, "diff -r from to && stat -c %a to/run"), "755\n") == 0);
    EXPECT(lseek(fileno(tar), 4096, SEEK_SET) == 4096);
    FAILS(sandpool_session_unpack(pool, session, "junk", fileno(tar), &error), SANDPOOL_E_INVALID);
    fclose(tar);
}

static void await_change(sandpool_channel *channel, sandpool_change change, const char *path)
{
    for (;;) {
        const sandpool_event *event = next_event(channel);
        EXPECT(event->kind == SANDPOOL_EVENT_CHANGE);
        if (event->change == change && strcmp(event->path, path) == 0)
            return;
    }
}

static void try_watch(void)
{
    sandpool_channel *channel = NULL;
    const sandpool_event *event = NULL;
    OK(sandpool_session_make_folder(pool, session, "seen/deep", &error));
    OK(sandpool_session_watch(pool, session, "seen", true, &channel, &error));
    OK(sandpool_channel_read(channel, 0, &event, &error));
    EXPECT(event->kind == SANDPOOL_EVENT_NONE);
    run(session, "cd seen/deep && echo 1 >old && mv old new && rm new");
    await_change(channel, SANDPOOL_CHANGE_CREATE, "deep/old");
    await_change(channel, SANDPOOL_CHANGE_WRITE, "deep/old");
    await_change(channel, SANDPOOL_CHANGE_RENAME, "deep/old");
    await_change(channel, SANDPOOL_CHANGE_REMOVE, "deep/new");
    sandpool_channel_close(channel);
}

static void try_pipes(void)
{
    sandpool_channel *channel = NULL;
    sandpool_request *request = new_request(session);
    OK(sandpool_request_set_cwd(request, "/tmp", &error));
    OK(sandpool_request_set_variable(request, "WORD", "hello", &error));
    sandpool_request_open_stdin(request);
    uint64_t number = start(request, "echo $WORD $PWD; cat >&2; exit 3", &channel);
    OK(sandpool_channel_write(channel, "typed", 5, &error));
    OK(sandpool_channel_end_input(channel, &error));
    struct transcript all = drain(channel);
    EXPECT(strcmp(all.output, "hello /tmp\n") == 0 && strcmp(all.errors, "typed") == 0);
    EXPECT(all.exit.status == SANDPOOL_FAILED && all.exit.code == 3);

    request = new_request(session);
    OK(sandpool_request_set_argv(request, (const char *[]){"echo", "skip $THIS", NULL}, &error));
    OK(sandpool_process_start(pool, request, &number, NULL, &error));
    sandpool_request_free(request);
    EXPECT(is_after(number, -1, "2:ok"));
    OK(sandpool_process_attach(pool, session, number, 5, &channel, &error));
    all = drain(channel);
    EXPECT(strcmp(all.output, "$THIS\n") == 0 && all.exit.code == 0);
    FAILS(sandpool_process_attach(pool, session, 99, 0, &channel, &error), SANDPOOL_E_NOT_FOUND);
}

static void try_terminal(void)
{
    sandpool_channel *channel = NULL;
    sandpool_request *request = new_request(session);
    OK(sandpool_request_set_terminal(request, 24, 80, &error));
    uint64_t number = start(request, "stty size; read line; stty size", &channel);
    await_output(channel, "24 80");
    OK(sandpool_process_resize(pool, session, number, 50, 132, &error));
    OK(sandpool_channel_write(channel, "\n", 1, &error));
    EXPECT(strstr(drain(channel).output, "50 132"));
}

static void try_endings(void)
{
    sandpool_channel *channel = NULL;
    uint64_t signalled = start(new_request(session), "echo up; exec sleep 600", &channel);
    uint64_t terminated = start(new_request(session), "sleep 600", NULL);
    uint64_t lasting = start(new_request(session), "sleep 600", NULL);
    sandpool_request *request = new_request(session);
    OK(sandpool_request_set_timeout(request, 0.1, &error));
    EXPECT(is_after(start(request, "sleep 600", NULL), -1, "timeout"));
    await_output(channel, "up");
    OK(sandpool_process_signal(pool, session, signalled, SIGUSR1, &error));
    sandpool_exit ending = drain(channel).exit;
    EXPECT(ending.signal == SIGUSR1 && ending.code == 128 + SIGUSR1);
    OK(sandpool_process_terminate(pool, session, terminated, &error));
    char list[TEXT_SIZE] = "";
    OK(sandpool_process_list(pool, session, note_process, list, &error));
    EXPECT(strstr(list, "1:failed") && strstr(list, "2:cancelled") && strstr(list, "3:running"));
    EXPECT(is_after(lasting, 0.01, "running"));
    run(session, "touch kept");
    OK(sandpool_session_restart(pool, session, &error));
    EXPECT(!is_after(lasting, -1, "running"));
    run(session, "test -e kept");
}

static void try_ports(void)
{
    sandpool_channel *channel = NULL;
    FAILS(sandpool_session_connect(pool, session, 8000, &channel, &error), SANDPOOL_E_NOT_FOUND);
    start(new_request(session), "nc -l -p 8000 -e tr a-z A-Z", NULL);
    run(session, "until netstat -ltn | grep -q :8000; do usleep 10000; done");
    OK(sandpool_session_connect(pool, session, 8000, &channel, &error));
    OK(sandpool_channel_write(channel, "quiet", 5, &error));
    OK(sandpool_channel_end_input(channel, &error));
    EXPECT(strcmp(drain(channel).output, "QUIET") == 0);
}

static sandpool_result *run_cell(const char *context, const char *code)
{
    sandpool_request *request = new_request(session);
    sandpool_result *result = NULL;
    OK(sandpool_request_set_context(request, context, &error));
    OK(sandpool_request_add_block(request, context, code, strlen(code), &error));
    OK(sandpool_run(pool, request, &result, &error));
    sandpool_request_free(request);
    return result;
}

static void try_cells(void)
{
    const char *message = NULL, *traceback = NULL;
    sandpool_result *result = run_cell("python", "n = 6\ndisplay({'text/html': '<b>'}, raw=True)\nn * 7");
    const sandpool_block *block = sandpool_result_block(result, 0);
    EXPECT(strcmp(sandpool_block_value(block), "42") == 0 && sandpool_block_display_count(block) == 2);
    EXPECT(strcmp(sandpool_block_display(block, 0, "text/html"), "<b>") == 0);
    EXPECT(strcmp(sandpool_block_display(block, 1, "text/plain"), "42") == 0);
    EXPECT(!sandpool_block_display(block, 1, "text/html") && !sandpool_block_display(block, 2, "text/plain"));
    EXPECT(!sandpool_block_exception(block, &message, &traceback));
    sandpool_result_free(result);

    result = run_cell("python", "raise KeyError(n)");
    block = sandpool_result_block(result, 0);
    EXPECT(strcmp(sandpool_block_exception(block, &message, &traceback), "KeyError") == 0);
    EXPECT(strcmp(message, "6") == 0 && strstr(traceback, "KeyError(n)"));
    EXPECT(sandpool_block_exception(block, NULL, NULL) && !sandpool_block_value(block));
    sandpool_result_free(result);
}

static void try_durable(void)
{
    char ids[4][SANDPOOL_SESSION_ID_SIZE];
    char snapshot[SANDPOOL_SESSION_ID_SIZE];
    sandpool_request *request = new_request(NULL);
    FILE *exported = tmpfile();
    EXPECT(exported);
    run(session, "echo kept >f");
    OK(sandpool_session_checkpoint(pool, session, &error));
    OK(sandpool_session_pause(pool, session, &error));
    OK(sandpool_session_resume(pool, session, &error));
    OK(sandpool_session_snapshot(pool, session, "start", snapshot, &error));
    OK(sandpool_session_park(pool, session, &error));
    OK(sandpool_session_fork(pool, session, 2, ids, &error));
    OK(sandpool_session_export(pool, session, fileno(exported), &error));
    EXPECT(lseek(fileno(exported), 0, SEEK_SET) == 0);
    OK(sandpool_session_import(pool, request, fileno(exported), ids[2], &error));
    sandpool_request_make_durable(request);
    OK(sandpool_request_set_snapshot(request, snapshot, &error));
    OK(sandpool_session_open_with(pool, request, ids[3], &error));
    OK(sandpool_snapshot_delete(pool, "start", &error));
    FAILS(sandpool_snapshot_delete(pool, snapshot, &error), SANDPOOL_E_NOT_FOUND);
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++)
        EXPECT(strcmp(run(ids[i], "cat f"), "kept\n") == 0);
    sandpool_request_free(request);
    fclose(exported);
}

static void try_grading(void)
{
    sandpool_request *request = new_request(NULL);
    sandpool_tests *tests = NULL;
    sandpool_report *report = NULL;
    sandpool_verdict verdict = SANDPOOL_VERDICT_SKIPPED;
    const char *note = NULL;
    OK(sandpool_request_add_block(request, "sh", "cat", 3, &error));
    OK(sandpool_request_set_cpu_time(request, 1, &error));
    OK(sandpool_tests_new(&tests, &error));
    FAILS(sandpool_grade(pool, request, tests, &report, &error), SANDPOOL_E_INVALID);
    OK(sandpool_tests_set_comparison(tests, SANDPOOL_COMPARE_TOLERANCE, 0.1, &error));
    OK(sandpool_tests_add(tests, &(sandpool_test){"1", 1, "1.05", 4, NULL}, &error));
    OK(sandpool_tests_add(tests, &(sandpool_test){"1", 1, "2", 1, NULL}, &error));
    OK(sandpool_grade(pool, request, tests, &report, &error));
    EXPECT(sandpool_report_passed(report) == 1 && !sandpool_report_build(report));
    const sandpool_block *second = sandpool_report_test(report, 1, &verdict, &note);
    EXPECT(verdict == SANDPOOL_VERDICT_WRONG_ANSWER && sandpool_report_verdict(report) == verdict &&
           strstr(note, "'2'"));
    EXPECT(strcmp(sandpool_block_stdout(second, NULL), "1") == 0 && sandpool_block_peak_memory(second) > 0);
    EXPECT(!sandpool_report_test(report, 2, NULL, NULL));
    sandpool_report_free(report);
    sandpool_tests_free(tests);
    sandpool_request_free(request);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*try)(void);
    } parts[] = {
        {"reuse", try_reuse}, {"names", try_names},       {"files", try_files},     {"archives", try_archives},
        {"watch", try_watch}, {"terminal", try_terminal}, {"endings", try_endings}, {"pipes", try_pipes},
        {"ports", try_ports}, {"cells", try_cells},       {"durable", try_durable}, {"grading", try_grading},
    };
    EXPECT(count == 2);
    sandpool_config *config = NULL;
    OK(sandpool_config_load(NULL, &config, &error));
    OK(sandpool_pool_open(config, &pool, &error));
    FAILS(sandpool_session_open(pool, NULL, session, &error), SANDPOOL_E_INVALID);
    OK(sandpool_pool_warm(pool, &error));
    OK(sandpool_session_open(pool, NULL, session, &error));
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strcmp(parts[i].name, arguments[1]) == 0) {
            parts[i].try();
            printf("%s passed\n", parts[i].name);
        }
    }
    /* The session is still open, for the pool to end. */
    sandpool_pool_close(pool);
    sandpool_config_free(config);
    return 0;
}
