/* sandpool grade */
#include "base/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/batch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "run/result.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sandpool/grade.h>
#include <sys/param.h>

enum { MOST_PARALLEL = 256, MOST_KS = 16 };

DEFINE_RELEASE(FILE, fclose)
DEFINE_RELEASE(sandpool_pool, sandpool_pool_close)

struct grade_options {
    const char *jobs, *out, *parallel, *ks, *profile, *image, *config;
    bool json;
    int64_t threads, k[MOST_KS];
    size_t k_count;
};

static int read_numbers(struct grade_options *options, sandpool_error **error)
{
    options->threads = MIN(sysconf(_SC_NPROCESSORS_ONLN) + 1, MOST_PARALLEL);
    if (options->parallel && !(parse_count(options->parallel, &options->threads) && options->threads >= 1 &&
                               options->threads <= MOST_PARALLEL))
        return fail(error, SANDPOOL_E_INVALID, "--parallel: '%.80s' is not a number from 1 to %d", options->parallel,
                    MOST_PARALLEL);
    AUTO(free_p) char *list = strdup(options->ks ? options->ks : "1,10,100");
    for (char *rest = list, *each = NULL; (each = strsep(&rest, ",")); options->k_count++)
        if (options->k_count == MOST_KS || !parse_count(each, &options->k[options->k_count]) ||
            options->k[options->k_count] < 1)
            return fail(error, SANDPOOL_E_INVALID, "--k: '%.80s' is not a list of up to %d numbers, such as 1,5,10",
                        options->ks, MOST_KS);
    return list ? 0 : fail_memory(error);
}

static int parse(int argc, char **argv, struct grade_options *options, sandpool_error **error)
{
    const struct flag flags[] = {
        {"out", "FILE", "the results; - is stdout. By default JOBS.results.jsonl", .value = &options->out},
        {"parallel", "N", "jobs at a time; by default one more than the cores", .value = &options->parallel},
        {"k", "K,...", "for pass@k; by default 1,10,100", .value = &options->ks},
        {"json", NULL, "print the summary as JSON", .is_set = &options->json},
        {"profile", "NAME", "for jobs that name none", .value = &options->profile},
        {"image", "REF", "the container image", .value = &options->image},
        {"config", "FILE", "the config file", .value = &options->config},
        {0},
    };
    const struct usage usage = {
        "sandpool grade [OPTION...] JOBS.jsonl\n\n"
        "Grades programs against their tests. Each line is a job, such as\n"
        "  {\"task_id\": \"double\", \"language\": \"python\", \"code\": \"print(2 * int(input()))\",\n"
        "   \"tests\": [{\"stdin\": \"4\", \"stdout\": \"8\"}]}\n"
        "Jobs that already have a result in --out are not graded again. With SANDPOOL_URL, a daemon grades them.",
        flags, .notes = "Exit codes: 0 every job has a verdict, 125 some have none, 130 interrupted."};
    AUTO(buffer_free) struct buffer operands = {0};
    int parsed = options_parse(argc, argv, &usage, &operands, error);
    if (parsed != 0)
        return parsed;
    if (BUFFER_COUNT(&operands, const char *) != 1)
        return fail(error, SANDPOOL_E_INVALID, "give one file of jobs, or - for stdin; see 'sandpool grade --help'");
    options->jobs = *BUFFER_ITEMS(&operands, const char *);
    return read_numbers(options, error);
}

static void name_results(const struct grade_options *options, struct buffer *path)
{
    size_t length = strlen(options->jobs);
    size_t suffix = strlen(".jsonl");
    length -= length > suffix && strcasecmp(options->jobs + length - suffix, ".jsonl") == 0 ? suffix : 0;
    if (options->out || text_equal(options->jobs, "-"))
        buffer_append_text(path, options->out ? options->out : "-");
    else
        buffer_printf(path, "%.*s.results.jsonl", (int)length, options->jobs);
}

static void summarise_as_json(const struct grade_options *options, const struct batch *batch, FILE *stream)
{
    const struct tally *tally = &batch->ledger->tally;
    fprintf(stream,
            "{\"graded\":%" PRId64 ",\"accepted\":%" PRId64 ",\"not_graded\":%" PRId64
            ",\"verdicts\":%s,\"pass_at_k\":{",
            tally->graded, tally->accepted, MAX(batch->total - tally->graded, batch->ungraded),
            tally->verdicts ? json_object_to_json_string_ext(tally->verdicts, JSON_C_TO_STRING_PLAIN) : "{}");
    for (size_t i = 0, shown = 0; i < options->k_count; i++)
        if (tally_pass_at(tally, options->k[i]) >= 0)
            fprintf(stream, "%s\"%" PRId64 "\":%.6f", shown++ ? "," : "", options->k[i],
                    tally_pass_at(tally, options->k[i]));
    fputs("}}\n", stream);
}

static void summarise(const struct grade_options *options, const struct batch *batch, FILE *stream)
{
    const struct tally *tally = &batch->ledger->tally;
    fprintf(stream, "%-15s %" PRId64 "\n", "graded", tally->graded);
    for (sandpool_verdict verdict = 0; verdict < SANDPOOL_VERDICT_SKIPPED; verdict++) {
        int64_t count = json_member_integer(tally->verdicts, sandpool_verdict_name(verdict), 0);
        if (count > 0 || verdict == SANDPOOL_VERDICT_ACCEPTED)
            fprintf(stream, "%-15s %" PRId64 "\n", sandpool_verdict_name(verdict), count);
    }
    for (size_t i = 0; i < options->k_count; i++) {
        double share = tally_pass_at(tally, options->k[i]);
        if (share >= 0)
            fprintf(stream, "pass@%-10" PRId64 " %.4f\n", options->k[i], share);
        else if (options->ks)
            fprintf(stream, "pass@%-10" PRId64 " unknown, since a task has fewer jobs than that\n", options->k[i]);
    }
    if (!text_equal(batch->ledger->path, "-"))
        console_say("the results are in %s", batch->ledger->path);
}

static int run_here_or_there(const struct grade_options *options, struct batch *batch, sandpool_error **error)
{
    AUTO(daemon_free) struct daemon daemon = {0};
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(sandpool_pool_close_p) sandpool_pool *pool = NULL;
    if (environment_value("SANDPOOL_URL")) {
        if (options->image)
            return fail(error, SANDPOOL_E_INVALID,
                        "a daemon runs only its profiles' images; use --profile in place of --image");
        TRY(daemon_locate(options->config, &daemon, error));
    } else if (batch->total == 0 || batch->total > batch->ledger->tally.graded) {
        TRY(console_load_config(options->config, &config, error));
        TRY(options->image ? sandpool_config_set_image(config, options->image, error) : 0);
        TRY(sandpool_pool_open(config, &pool, error));
        TRY(sandpool_pool_warm(pool, error));
    }
    batch->daemon = &daemon;
    batch->pool = pool;
    int ran = batch_run(batch, options->threads, error);
    batch->daemon = NULL;
    return ran;
}

/* Gives the exit code. */
static int grade(const struct grade_options *options, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer out = {0};
    AUTO(ledger_close) struct ledger ledger = {.fd = -1};
    AUTO(sandpool_request_free_p) sandpool_request *stop = NULL;
    AUTO(close_p)
    int jobs = text_equal(options->jobs, "-") ? dup(STDIN_FILENO) : open(options->jobs, O_RDONLY | O_CLOEXEC);
    if (jobs < 0)
        return fail_errno(error, "cannot read %s", options->jobs);
    name_results(options, &out);
    TRY(sandpool_request_new(&stop, error));
    TRY(ledger_open(&ledger, buffer_text(&out), error));
    struct batch batch = {jobs,
                          options->jobs,
                          .profile = options->profile,
                          stop,
                          &ledger,
                          .reading = PTHREAD_MUTEX_INITIALIZER,
                          PTHREAD_MUTEX_INITIALIZER};
    TRY(batch_survey(&batch, error));
    if (ledger.tally.graded > 0)
        console_say("%" PRId64 " jobs have their results in %s already", ledger.tally.graded, ledger.path);
    interrupt_cancels(stop);
    int ran = run_here_or_there(options, &batch, error);
    interrupt_cancels(NULL);
    TRY(ran);
    (options->json ? summarise_as_json : summarise)(options, &batch, text_equal(ledger.path, "-") ? stderr : stdout);
    if (interrupt_came() || batch.ungraded > 0)
        console_say("some jobs have no verdict, and count nowhere above; the same command grades only those");
    return interrupt_came() ? status_exit_code(SANDPOOL_CANCELLED) : batch.ungraded > 0 ? EXIT_OWN_FAILURE : 0;
}

int command_grade(int argc, char **argv)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    struct grade_options options = {0};
    int result = parse(argc, argv, &options, &error);
    if (result == 0 && (result = grade(&options, &error)) >= 0)
        return result;
    return console_exit_code(result, error);
}
