/* sandpool run, and sandpool check, which stops at the verdict */
#include "base/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/figures.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/remote.h"
#include "client/client.h"
#include "run/result.h"

#include <sandpool/sandpool.h>

DEFINE_RELEASE(sandpool_pool, sandpool_pool_close)

struct run_options {
    bool json, check_only, is_buffered;
    const char *config, *language, *default_language, *timeout, *stdin_path, *out, *profile, *image, *agent, *session;
    const char *cwd, *context, *cpu_time, *memory;
    struct buffer files, variables;
    struct buffer operands;
};

struct streaming {
    sandpool_request *request;
    int failure; /* errno of the first failed write */
};

static void run_options_free(struct run_options *options)
{
    buffer_free(&options->files);
    buffer_free(&options->variables);
    buffer_free(&options->operands);
}

static int parse(int argc, char **argv, struct run_options *options, sandpool_error **error)
{
    const struct flag flags[] = {
        {"lang", "NAME", "the input is one block of this language", .value = &options->language},
        {"default-lang", "NAME", "the language of fences with no tag, which are otherwise skipped",
         .value = &options->default_language},
        {"timeout", "SECONDS", "the time limit for each block", .value = &options->timeout},
        {"cpu-time", "SECONDS", "the most CPU time for each block", .value = &options->cpu_time},
        {"memory", "SIZE", "the most memory for each block, such as 256m", .value = &options->memory},
        {"buffered", NULL, "let Python buffer its stdout, which is faster for many lines",
         .is_set = &options->is_buffered},
        {"stdin", "FILE", "stdin for the first block; - is this command's own", .value = &options->stdin_path},
        {"file", "PATH", "copy a file or a folder into the workspace; may be repeated", .values = &options->files},
        {"cwd", "FOLDER", "where blocks start, in place of the workspace", .value = &options->cwd},
        {"env", "NAME[=VALUE]", "a variable for the blocks; may be repeated", .values = &options->variables},
        {"out", "DIR", "save the files that the code makes or changes here", .value = &options->out},
        {"json", NULL, "print one JSON result, and nothing else, on stdout", .is_set = &options->json},
        {"profile", "NAME", "default, strict, or one from the config", .value = &options->profile},
        {"image", "REF", "the container image", .value = &options->image},
        {"agent", "NAME", "a name for the caller, which the result repeats", .value = &options->agent},
        {"context", "ID", "run as cells of the session's python, javascript, typescript or bash",
         .value = &options->context},
        {"session", "ID", "run in this session of a daemon", .value = &options->session},
        {"config", "FILE", "the config file", .value = &options->config},
        {0},
    };
    const struct usage usage = {
        "sandpool run [OPTION...] [FILE|-]\n\n"
        "Runs the code blocks of a Markdown reply in order, in a hardened container, up to the first that fails.\n"
        "A .py, .sh or .js file is one block.",
        flags,
        .notes = "Exit codes: the failing block's own, or 124 timeout, 125 sandpool's own failure, 126 rejected,\n"
                 "127 no code, 130 cancelled, 137 out of memory.",
    };
    return options_parse(argc, argv, &usage, &options->operands, error);
}

static int parse_check(int argc, char **argv, struct run_options *options, sandpool_error **error)
{
    const struct flag flags[] = {
        {"lang", "NAME", "the input is one block of this language", .value = &options->language},
        {"default-lang", "NAME", "the language of fences with no tag", .value = &options->default_language},
        {"json", NULL, "print one JSON result", .is_set = &options->json},
        {"profile", "NAME", "whose policy applies", .value = &options->profile},
        {"image", "REF", "the image whose Python parses the code", .value = &options->image},
        {"agent", "NAME", "a name for the caller", .value = &options->agent},
        {"config", "FILE", "the config file", .value = &options->config},
        {0},
    };
    const struct usage usage = {
        "sandpool check [OPTION...] [FILE|-]\n\nGives the policy's verdict on a reply, and runs none of it.", flags,
        .notes = "Exit codes: 0 allowed, 125 sandpool's own failure, 126 rejected, 127 no code."};
    return options_parse(argc, argv, &usage, &options->operands, error);
}

static int set_timeout(sandpool_request *request, const char *text, sandpool_error **error)
{
    int64_t milliseconds = 0;
    if (!parse_duration(text, &milliseconds))
        return fail(error, SANDPOOL_E_INVALID, "--timeout: '%.80s' is not a time, such as 30, 30s or 2m", text);
    return sandpool_request_set_timeout(request, (double)milliseconds / 1000, error);
}

static int set_cpu_time(sandpool_request *request, const char *text, sandpool_error **error)
{
    int64_t milliseconds = 0;
    if (!parse_duration(text, &milliseconds))
        return fail(error, SANDPOOL_E_INVALID, "--cpu-time: '%.80s' is not a time, such as 2, 2s or 500ms", text);
    return sandpool_request_set_cpu_time(request, (double)milliseconds / 1000, error);
}

static int set_memory(sandpool_request *request, const char *text, sandpool_error **error)
{
    int64_t bytes = 0;
    if (!parse_size(text, &bytes))
        return fail(error, SANDPOOL_E_INVALID, "--memory: '%.80s' is not a size, such as 256m or 1g", text);
    return sandpool_request_set_memory(request, bytes, error);
}

static int fill_request(const struct run_options *options, sandpool_request *request, sandpool_error **error)
{
    const char *const *operands = BUFFER_ITEMS(&options->operands, const char *);
    if (BUFFER_COUNT(&options->operands, const char *) > 1)
        return fail(error, SANDPOOL_E_INVALID,
                    "there can be one input, but '%s' follows '%s'; send other files with --file", operands[1],
                    operands[0]);
    const char *input = options->operands.size ? operands[0] : "-";
    if (options->stdin_path && text_equal(options->stdin_path, "-") && text_equal(input, "-"))
        return fail(error, SANDPOOL_E_INVALID, "the code and --stdin cannot both come from stdin; put one in a file");
    const struct {
        const char *value;
        int (*set)(sandpool_request *, const char *, sandpool_error **);
    } settings[] = {
        {options->timeout, set_timeout},
        {options->cpu_time, set_cpu_time},
        {options->memory, set_memory},
        {options->profile, sandpool_request_set_profile},
        {options->default_language, sandpool_request_set_default_language},
        {options->agent, sandpool_request_set_agent},
        {options->session, sandpool_request_set_session},
        {options->context, sandpool_request_set_context},
        {options->out, sandpool_request_set_output_folder},
        {options->stdin_path, input_add_stdin},
    };
    for (size_t i = 0; i < COUNT(settings); i++)
        if (settings[i].value)
            TRY(settings[i].set(request, settings[i].value, error));
    for (size_t i = 0; i < BUFFER_COUNT(&options->files, const char *); i++)
        TRY(input_add_files(request, BUFFER_ITEMS(&options->files, const char *)[i], error));
    TRY(remote_read_surroundings(options->cwd, &options->variables, request, error));
    return input_add_code(request, input, options->language, error);
}

static void show_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct streaming *streaming = context;
    if (streaming->failure == 0 && (streaming->failure = -console_write(stream, bytes, size)))
        sandpool_request_cancel(streaming->request);
}

/* The config is NULL for a run through a daemon. */
static int run_here_or_there(const struct run_options *options, const sandpool_config *config,
                             const sandpool_request *request, sandpool_result **result, sandpool_error **error)
{
    if (config) {
        AUTO(sandpool_pool_close_p) sandpool_pool *pool = NULL;
        TRY(sandpool_pool_open(config, &pool, error));
        return sandpool_run(pool, request, result, error);
    }
    if (options->image)
        return fail(error, SANDPOOL_E_INVALID,
                    "a daemon runs only its profiles' images; use --profile in place of --image");
    if (options->check_only && options->config)
        console_say("SANDPOOL_URL is set, so the verdict is that daemon's, and not by the policy in %s",
                    options->config);
    AUTO(daemon_free) struct daemon daemon = {0};
    TRY(daemon_locate(options->config, &daemon, error));
    return daemon_run(&daemon, request, result, error);
}

static int run(const struct run_options *options, sandpool_result **result, sandpool_error **error)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    if (!options->session && !environment_value("SANDPOOL_URL"))
        TRY(console_load_config(options->config, &config, error));
    if (config && options->image)
        TRY(sandpool_config_set_image(config, options->image, error));
    TRY(sandpool_request_new(&request, error));
    TRY(fill_request(options, request, error));

    struct streaming streaming = {.request = request};
    request->check_only = options->check_only;
    request->is_buffered = options->is_buffered;
    if (!options->json && !options->check_only)
        sandpool_request_on_output(request, show_output, &streaming);
    sandpool_request_on_progress(request, console_progress, NULL);
    interrupt_cancels(request);
    int ran = run_here_or_there(options, config, request, result, error);
    interrupt_cancels(NULL);
    console_finish();
    /* A reader that has gone, such as head, has simply cancelled the run. */
    errno = streaming.failure;
    return errno && errno != EPIPE && errno != EINTR ? fail_errno(error, "cannot write the code's output") : ran;
}

static void summarise_files(const sandpool_result *result, const char *out)
{
    enum { MOST_NAMED = 5 };
    AUTO(buffer_free) struct buffer names = {0};
    size_t count = 0;
    for (; sandpool_result_file(result, count); count++)
        if (count < MOST_NAMED)
            buffer_append_listed(&names, sandpool_file_path(sandpool_result_file(result, count)));
    if (count > MOST_NAMED)
        buffer_printf(&names, " and %zu more", count - MOST_NAMED);
    if (count > 0 && out)
        console_say("saved in %s: %s", out, buffer_text(&names));
    else if (count > 0)
        console_say("not saved without --out DIR: %s", buffer_text(&names));
}

static void print_violations(FILE *stream, const char *prefix, const sandpool_result *result)
{
    const sandpool_block *block = NULL;
    const sandpool_violation *violation = NULL;
    for (size_t i = 0; (block = sandpool_result_block(result, i)); i++)
        for (size_t j = 0; (violation = sandpool_block_violation(block, j)); j++)
            fprintf(stream, "%sblock %zu, line %zu: %s %s: %s\n", prefix, i + 1, sandpool_violation_line(violation),
                    sandpool_violation_denies(violation) ? "deny" : "warn", sandpool_violation_rule(violation),
                    sandpool_violation_message(violation));
}

static int report(const struct run_options *options, const sandpool_result *result)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    if ((options->json && sandpool_result_write_json(result, stdout, &error) < 0) ||
        ((options->out || !options->json) && figures_save(result, options->out, &error) < 0)) {
        console_say("%s", sandpool_error_message(error));
        return EXIT_OWN_FAILURE;
    }
    if (sandpool_result_error(result))
        console_say("%s", sandpool_result_error(result));
    sandpool_status status = sandpool_result_status(result);
    if (!options->json && options->check_only && (status == SANDPOOL_OK || status == SANDPOOL_REJECTED)) {
        print_violations(stdout, "", result);
        puts(status == SANDPOOL_OK ? "allowed" : "rejected");
        return sandpool_result_exit_code(result);
    }
    for (size_t i = 0; !options->json && sandpool_result_block(result, i); i++) {
        const char *value = sandpool_result_block(result, i)->value;
        if (value && console_write(SANDPOOL_STDOUT, value, strlen(value)) == 0)
            console_write(SANDPOOL_STDOUT, "\n", 1);
    }
    if (!options->json && sandpool_result_hint(result) && status != SANDPOOL_ERROR)
        console_say("%s", sandpool_result_hint(result));
    if (!options->json && !options->language && status == SANDPOOL_NO_CODE)
        console_say("for bare code use --lang NAME, and for fences with no tag --default-lang NAME");
    /* For a person only: a script that reads stderr gets the code's own. */
    if (!options->json && status != SANDPOOL_REJECTED && isatty(STDERR_FILENO))
        print_violations(stderr, "sandpool: ", result);
    if (!options->json && !sandpool_result_error(result) && isatty(STDERR_FILENO))
        summarise_files(result, options->out);
    return sandpool_result_exit_code(result);
}

static int run_or_check(int argc, char **argv, bool check_only)
{
    AUTO(run_options_free) struct run_options options = {.check_only = check_only};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    int parsed = (check_only ? parse_check : parse)(argc, argv, &options, &error);
    if (parsed > 0)
        return 0;
    if (parsed < 0 || run(&options, &result, &error) < 0) {
        sandpool_result_free(TAKE(result));
        if (sandpool_result_from_error(error, &result, NULL) < 0) {
            console_say("%s", sandpool_error_message(error));
            return EXIT_OWN_FAILURE;
        }
    }
    return report(&options, result);
}

int command_run(int argc, char **argv)
{
    return run_or_check(argc, argv, false);
}

int command_check(int argc, char **argv)
{
    return run_or_check(argc, argv, true);
}
