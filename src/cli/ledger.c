#include "cli/ledger.h"

#include "base/files.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FIRST_MEMBER "{\"line\":"

enum { HASH_LENGTH = 16 };

DEFINE_RELEASE(FILE, fclose)

struct done_job {
    int64_t line;
    char hash[HASH_LENGTH];
};

static int by_line(const void *left, const void *right)
{
    int64_t difference = ((const struct done_job *)left)->line - ((const struct done_job *)right)->line;
    return (difference > 0) - (difference < 0);
}

static int fail_foreign(const struct ledger *ledger, int64_t number, sandpool_error **error)
{
    return fail(error, SANDPOOL_E_INVALID,
                "line %" PRId64 " of %s is not a result of 'sandpool grade'; give --out another file", number,
                ledger->path);
}

static int read_result(struct ledger *ledger, const char *text, int64_t number, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *result = json_tokener_parse(text);
    struct done_job done = {.line = json_member_integer(result, "line", 0)};
    const char *hash = json_member_text(result, "job_hash");
    if (done.line < 1 || strlen(hash) != HASH_LENGTH || !*json_member_text(result, "verdict"))
        return fail_foreign(ledger, number, error);
    memcpy(done.hash, hash, HASH_LENGTH);
    buffer_append(&ledger->done, &done, sizeof done);
    return ledger->done.failed ? fail_memory(error) : tally_add(&ledger->tally, result, error);
}

static int read_results(struct ledger *ledger, sandpool_error **error)
{
    AUTO(fclose_p) FILE *file = fopen(ledger->path, "re");
    AUTO(free_p) char *text = NULL;
    size_t capacity = 0;
    off_t whole = 0;
    int64_t number = 1;
    ssize_t size = 0;
    for (; file && (size = getline(&text, &capacity, file)) > 0 && text[size - 1] == '\n'; whole += size, number++)
        TRY(text[strspn(text, " \r\n")] ? read_result(ledger, text, number, error) : 0);
    if (!file || ferror(file))
        return fail_errno(error, "cannot read %s", ledger->path);
    if (size > 0 && !text_starts_with(text, FIRST_MEMBER) && !text_starts_with(FIRST_MEMBER, text))
        return fail_foreign(ledger, number, error);
    if (size > 0 && ftruncate(ledger->fd, whole) < 0)
        return fail_errno(error, "cannot write %s", ledger->path);
    if (ledger->done.size)
        qsort(ledger->done.data, BUFFER_COUNT(&ledger->done, struct done_job), sizeof(struct done_job), by_line);
    return 0;
}

int ledger_open(struct ledger *ledger, const char *path, sandpool_error **error)
{
    struct stat status;
    bool is_stdout = text_equal(path, "-");
    ledger->path = path;
    ledger->fd = is_stdout ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (ledger->fd < 0 || fstat(ledger->fd, &status) < 0)
        return fail_errno(error, "cannot write %s", path);
    if (is_stdout || !S_ISREG(status.st_mode))
        return 0;
    if (flock(ledger->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(error, SANDPOOL_E_BUSY, "another 'sandpool grade' is writing %s", path);
    return read_results(ledger, error);
}

int ledger_has(const struct ledger *ledger, int64_t line, const struct digest *job, sandpool_error **error)
{
    const struct done_job *done = ledger->done.size
                                      ? bsearch(&(struct done_job){.line = line}, ledger->done.data,
                                                BUFFER_COUNT(&ledger->done, struct done_job), sizeof *done, by_line)
                                      : NULL;
    if (done && memcmp(done->hash, job->text, HASH_LENGTH) != 0)
        return fail(error, SANDPOOL_E_INVALID,
                    "the job on line %" PRId64
                    " is not the one whose result is in %s; remove that file to start again, "
                    "or give --out another",
                    line, ledger->path);
    return done != NULL;
}

int ledger_add(struct ledger *ledger, int64_t line, const struct digest *job, json_object *task_id, json_object *report,
               sandpool_error **error)
{
    const int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(buffer_free) struct buffer printable = {0};
    const char *members = json_object_to_json_string_ext(report, flags);
    const char *task = json_object_to_json_string_ext(task_id, flags);
    AUTO(fclose_p) FILE *stream = members && task ? buffer_stream(&printable) : NULL;
    if (!stream)
        return fail_memory(error);
    buffer_printf(&text, FIRST_MEMBER "%" PRId64 ",\"job_hash\":\"%.*s\",\"task_id\":%s,%s", line, HASH_LENGTH,
                  job->text, task, members + 1);
    json_write_printable(stream, buffer_text(&text), text.size);
    if (fputc('\n', stream) < 0 || fflush(stream) < 0 || text.failed || printable.failed ||
        json_object_object_add(report, "task_id", json_object_get(task_id)) < 0)
        return fail_memory(error);
    if ((errno = -write_all(ledger->fd, printable.data, printable.size)))
        return fail_errno(error, "cannot write %s", ledger->path);
    return tally_add(&ledger->tally, report, error);
}

void ledger_close(struct ledger *ledger)
{
    close_p(&ledger->fd);
    buffer_free(&ledger->done);
    tally_free(&ledger->tally);
}
