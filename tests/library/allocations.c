/* Repeats one run, failing first its first allocation, then its second, and so on until it has them all. Each outcome
 * must be an error or the right result. The linker sends the library's own allocations here: see library.mk.
 * Its argument says where the run goes: "cold", "warm" or "session". */
#include "expect.h"

#include <errno.h>
#include <stdarg.h>

/* Only this thread's are counted, so that each number means the same allocation every time. */
static _Thread_local long allocations_left = -1;

static bool must_fail(void)
{
    return allocations_left >= 0 && allocations_left-- == 0;
}

#define WRAP(type, name, failure, parameters, arguments) \
    type real_##name parameters __asm__("__real_" #name); \
    type wrap_##name parameters __asm__("__wrap_" #name); \
    type wrap_##name parameters \
    { \
        return must_fail() ? (errno = ENOMEM, failure) : real_##name arguments; \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t size), (text, size))
WRAP(int, vasprintf, -1, (char **text, const char *format, va_list values), (text, format, values))
/* NOLINTEND(bugprone-macro-parentheses) */

static const char reply[] = "```sh\ncat - given; echo $WORD >&2\n```\n```sh5\nprintf made >made; exit 3\n```\n";
static const char forbidden[] = "```sh\necho `sh -c 'rm -rf /'`\ncat <<END >/dev/sda\n$x\nEND\nrm -r /tmp/x\n```\n";

static int run(sandpool_pool *pool, const char *session, const char *text, sandpool_result **result)
{
    sandpool_request *request = NULL;
    int code = sandpool_request_new(&request, &error);
    if (code < 0)
        return code;
    sandpool_request_keep_files(request);
    /* So that it is never run, whatever the verdict. */
    if (text == forbidden)
        sandpool_request_check_only(request);
    code = sandpool_request_set_markdown(request, text, strlen(text), &error);
    code = code ? code : sandpool_request_set_stdin(request, "typed ", 6, &error);
    code = code ? code : sandpool_request_add_file(request, "given", "given", 5, &error);
    code = code ? code : sandpool_request_set_variable(request, "WORD", "word", &error);
    code = code || !session ? code : sandpool_request_set_session(request, session, &error);
    code = code ? code : sandpool_run(pool, request, result, &error);
    sandpool_request_free(request);
    return code;
}

static void expect_right(const sandpool_result *result, const char *text)
{
    EXPECT(sandpool_result_status(result) == (text == forbidden ? SANDPOOL_REJECTED : SANDPOOL_FAILED));
    const sandpool_block *block = sandpool_result_block(result, 0);
    if (text == forbidden) {
        EXPECT(block && sandpool_block_violation(block, 1) && !sandpool_block_violation(block, 2));
        EXPECT(strstr(sandpool_violation_message(sandpool_block_violation(block, 0)), "removes everything"));
        EXPECT(strstr(sandpool_violation_message(sandpool_block_violation(block, 1)), "disk device"));
        return;
    }
    EXPECT(sandpool_result_exit_code(result) == 3 && block);
    EXPECT(strcmp(sandpool_block_stdout(block, NULL), "typed given") == 0);
    EXPECT(strcmp(sandpool_block_stderr(block, NULL), "word\n") == 0);
    EXPECT(strstr(sandpool_result_output(result, NULL), "typed given"));
    /* Beside such a status, an error tells of files that could not be fetched, or of the audit log. */
    if (sandpool_result_error(result))
        return;
    const sandpool_file *file = sandpool_result_file(result, 0);
    EXPECT(file && strcmp(sandpool_file_path(file), "made") == 0 && sandpool_file_size(file) == 4);
    EXPECT(sandpool_file_bytes(file) && memcmp(sandpool_file_bytes(file), "made", 4) == 0);
}

enum outcome { NOTHING_FAILED, FAILED_WHILE_CODE_RAN, FAILED_OTHERWISE };

static enum outcome try_failing(sandpool_pool *pool, bool in_session, const char *text, long allocation)
{
    char session[SANDPOOL_SESSION_ID_SIZE];
    sandpool_result *result = NULL;
    fprintf(stderr, "failing allocation %ld\n", allocation);
    allocations_left = allocation;
    int opened = in_session ? sandpool_session_open(pool, NULL, session, &error) : 0;
    int code = opened ? opened : run(pool, in_session ? session : NULL, text, &result);
    bool has_failed = allocations_left < 0;
    allocations_left = -1;
    enum outcome outcome = has_failed ? FAILED_OTHERWISE : NOTHING_FAILED;
    if (code < 0) {
        EXPECT(has_failed && !result);
        FAILS(code, code);
    } else if (sandpool_result_status(result) == SANDPOOL_ERROR) {
        EXPECT(has_failed && sandpool_result_error(result));
        outcome = FAILED_WHILE_CODE_RAN;
    } else {
        EXPECT(!error && (has_failed || !sandpool_result_error(result)));
        expect_right(result, text);
    }
    sandpool_result_free(result);
    if (in_session && opened == 0) {
        int closed = sandpool_session_close(pool, session, NULL);
        EXPECT(closed == 0 || (has_failed && closed == SANDPOOL_E_GONE));
    }
    return outcome;
}

int main(int count, char **arguments)
{
    EXPECT(count == 2);
    sandpool_config *config = NULL;
    sandpool_pool *pool = NULL;
    OK(sandpool_config_load(NULL, &config, &error));
    OK(sandpool_pool_open(config, &pool, &error));
    bool is_cold = strcmp(arguments[1], "cold") == 0;
    if (!is_cold)
        OK(sandpool_pool_warm(pool, &error));
    const char *const texts[] = {reply, forbidden};
    for (size_t i = 0; i < 2; i++) {
        long allocation = 0;
        /* Each cold try costs a container, and once its code runs it is like a warm one. */
        for (enum outcome last = FAILED_OTHERWISE;
             last == FAILED_OTHERWISE || (last == FAILED_WHILE_CODE_RAN && !is_cold);)
            last = try_failing(pool, strcmp(arguments[1], "session") == 0, texts[i], allocation++);
        printf("%ld\n", allocation);
    }
    sandpool_pool_close(pool);
    sandpool_config_free(config);
    return 0;
}
