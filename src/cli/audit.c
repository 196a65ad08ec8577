/* sandpool audit, and its show */
#include "base/environment.h"
#include "base/text.h"
#include "cli/audit_source.h"
#include "cli/audit_verify.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"

static int print_records(struct audit_files *logs, const struct audit_filter *filter, bool follows,
                         struct audit_view *view, sandpool_error **error)
{
    bool asks_daemon = logs->paths.size == 0 && (follows || environment_value("SANDPOOL_URL"));
    int read = asks_daemon ? audit_read_daemon(logs->config_path, filter, follows, view, error)
                           : audit_read_files(logs, filter, view, error);
    if (read < 0)
        return read == SANDPOOL_E_CANCELLED ? 0 : read; /* by a reader that has gone, such as head */
    return audit_view_finish(view, filter, error);
}

static int list(int argc, char **argv, sandpool_error **error)
{
    AUTO(audit_files_free) struct audit_files logs = {0};
    AUTO(audit_view_free) struct audit_view view = {0};
    struct audit_filter filter = {0};
    const char *since = NULL;
    const char *until = NULL;
    bool summary = false;
    bool causes = false;
    bool follows = false;
    const struct flag flags[] = {
        {"since", "TIME", "a time ago, such as 2h, or a date, in UTC unless it has an offset", .value = &since},
        {"until", "TIME", "the same", .value = &until},
        {"event", "NAME", "start, run, check, upload, connection, rotation, ...", .value = &filter.wanted[BY_EVENT]},
        {"id", "ID", "one request, or the start of its id", .value = &filter.wanted[BY_ID]},
        {"tenant", "NAME", "one tenant", .value = &filter.wanted[BY_TENANT]},
        {"agent", "NAME", "as the caller named itself", .value = &filter.wanted[BY_AGENT]},
        {"session", "ID", "one session", .value = &filter.wanted[BY_SESSION]},
        {"profile", "NAME", "one profile", .value = &filter.wanted[BY_PROFILE]},
        {"status", "NAME", "ok, failed, rejected, timeout, ..., or not_ok for all but ok",
         .value = &filter.wanted[BY_STATUS]},
        {"alert", "NAME", "rejected, policy_warning, nonzero_exit, slow, large_output or repeated_code",
         .value = &filter.wanted[BY_ALERT]},
        {"rule", "NAME", "a rule of the policy that was broken", .value = &filter.wanted[BY_RULE]},
        {"summary", NULL, "print counts and durations", .is_set = &summary},
        {"causes", NULL, "group the runs that failed by their cause", .is_set = &causes},
        {"follow", NULL, "wait for the daemon's new records", .is_set = &follows},
        {"json", NULL, "print whole records, or the summary, as JSON", .is_set = &view.gathering.json},
        {"config", "FILE", "the config file", .value = &logs.config_path},
        {0},
    };
    const struct usage usage = {
        "sandpool audit [OPTION...] [FILE...]\n       sandpool audit show [OPTION...] ID [FILE...]\n"
        "       sandpool audit verify [OPTION...] [FILE...]\n\n"
        "Lists the records that match every filter. With no file, it asks the daemon at SANDPOOL_URL if that is set,\n"
        "and otherwise reads the config's logs.",
        flags, .notes = NULL};
    int parsed = options_parse(argc, argv, &usage, &logs.paths, error);
    if (parsed != 0)
        return parsed;
    if (summary + causes + follows > 1)
        return fail(error, SANDPOOL_E_INVALID, "give only one of --summary, --causes and --follow");
    if (follows && logs.paths.size > 0)
        return fail(error, SANDPOOL_E_INVALID, "--follow asks a daemon, so it takes no file");
    view.form = summary ? FORM_SUMMARY : causes ? FORM_CAUSES : FORM_LIST;
    TRY(audit_filter_check(&filter, error));
    TRY(audit_parse_time("--since", since, &filter.since, error));
    TRY(audit_parse_time("--until", until, &filter.until, error));
    return print_records(&logs, &filter, follows, &view, error);
}

static int show(int argc, char **argv, sandpool_error **error)
{
    AUTO(audit_files_free) struct audit_files logs = {0};
    AUTO(audit_view_free) struct audit_view view = {.form = FORM_WHOLE};
    const struct flag flags[] = {
        {"json", NULL, "print its two records as one JSON object", .is_set = &view.gathering.json},
        {"config", "FILE", "the config file", .value = &logs.config_path},
        {0},
    };
    const struct usage usage = {"sandpool audit show [OPTION...] ID [FILE...]\n\nShows one run with its code and its "
                                "outcome. The start of its id is enough.",
                                flags, .notes = NULL};
    int parsed = options_parse(argc, argv, &usage, &logs.paths, error);
    if (parsed != 0)
        return parsed;
    if (logs.paths.size == 0)
        return fail(error, SANDPOOL_E_INVALID, "name a run by its id, which 'sandpool audit' lists");
    const struct audit_filter filter = {.wanted[BY_ID] = BUFFER_ITEMS(&logs.paths, const char *)[0]};
    buffer_drop_front(&logs.paths, sizeof(char *));
    return print_records(&logs, &filter, false, &view, error);
}

int command_audit(int argc, char **argv)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    bool intact = true;
    /* Options may stand before the word, as in `audit --config FILE verify`. */
    int word = 1;
    while (word < argc && text_starts_with(argv[word], "--"))
        word += strchr(argv[word], '=') || text_equal(argv[word], "--json") ? 1 : 2;
    bool verifies = word < argc && text_equal(argv[word], "verify");
    bool shows = word < argc && text_equal(argv[word], "show");
    if (verifies || shows) {
        memmove((void *)(argv + 2), (void *)(argv + 1), (size_t)(word - 1) * sizeof *argv);
        argv[1] = (char *)(shows ? "audit show" : "audit verify");
    }
    int result = verifies ? audit_verify(argc - 1, argv + 1, &intact, &error)
                 : shows  ? show(argc - 1, argv + 1, &error)
                          : list(argc, argv, &error);
    return intact || result < 0 ? console_exit_code(result, error) : EXIT_FOUND_FAULT;
}
