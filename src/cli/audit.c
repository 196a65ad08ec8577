/* sandpool audit, and sandpool audit verify */
#include "audit/files.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/audit_view.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "config/places.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

struct logs {
    const char *config_path;
    sandpool_config *config;
    struct arena arena;
    struct buffer paths; /* of const char *: each log's files, oldest first, and then NULL */
};

static void logs_free(struct logs *logs)
{
    sandpool_config_free(logs->config);
    arena_free(&logs->arena);
    buffer_free(&logs->paths);
}

static void end_log(struct logs *logs)
{
    buffer_append(&logs->paths, (const void *)&(const char *){NULL}, sizeof(char *));
}

static int add_log(struct logs *logs, const struct tenant *tenant, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    TRY(config_audit_path(logs->config, tenant, &path, error));
    /* Tenants may share one. */
    for (size_t i = 0; i < BUFFER_COUNT(&logs->paths, const char *); i++) {
        const char *other = BUFFER_ITEMS(&logs->paths, const char *)[i];
        if (other && text_equal(other, buffer_text(&path)))
            return 0;
    }
    if (path.size == 0)
        return 0;
    TRY(log_list_files(path.data, &logs->arena, &logs->paths, error));
    end_log(logs);
    return 0;
}

/* The files that were named; else this tenant's log; else every log of the config. */
static int find_logs(struct logs *logs, const char *name, sandpool_error **error)
{
    TRY(console_load_config(logs->config_path, &logs->config, error));
    const struct tenant *tenant = name ? config_tenant(logs->config, name) : NULL;
    if (logs->paths.size > 0) {
        end_log(logs);
        return logs->paths.failed ? fail_memory(error) : 0;
    }
    if (name && !tenant)
        return fail(error, SANDPOOL_E_INVALID, "the config has no tenant '%.80s'; for one that it had, name the file",
                    name);
    TRY(add_log(logs, tenant, error));
    for (size_t i = 0; !tenant && i < logs->config->tenant_count; i++)
        if (logs->config->tenants[i].audit_path)
            TRY(add_log(logs, &logs->config->tenants[i], error));
    if (logs->paths.size == 0)
        return fail(error, SANDPOOL_E_INVALID, "audit.path is 'none'; name a file, or - for stdin");
    return logs->paths.failed ? fail_memory(error) : 0;
}

static bool ended_before(const char *path, const struct timestamp *since)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           strcmp(timestamp_of(status.st_mtime + 1, 999).text, since->text) < 0;
}

static int parse_time(const char *flag, const char *text, struct timestamp *stamp, sandpool_error **error)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M",
                                        "%Y-%m-%d"};
    int64_t milliseconds = 0;
    if (!text)
        return 0;
    for (size_t i = 0; i < COUNT(forms); i++) {
        struct tm parts = {0};
        const char *rest = strptime(text, forms[i], &parts);
        if (rest && *rest == '.' && strspn(rest + 1, "0123456789") == 3) {
            milliseconds = strtol(rest + 1, NULL, 10);
            rest += 4;
        }
        if (rest && *rest)
            rest = strptime(rest, "%z", &parts);
        if (rest && !*rest) {
            long offset = parts.tm_gmtoff;
            *stamp = timestamp_of(timegm(&parts) - offset, milliseconds);
            return 0;
        }
    }
    if (!text[strspn(text, "0123456789")] || !parse_duration(text, &milliseconds))
        return fail(error, SANDPOOL_E_INVALID,
                    "--%s: '%.80s' is not a time ago, such as 2h, or a date, such as 2026-01-31 or 2026-01-31T08:00",
                    flag, text);
    *stamp = timestamp_of(time(NULL) - milliseconds / 1000, 0);
    return 0;
}

static int list(int argc, char **argv, sandpool_error **error)
{
    AUTO(logs_free) struct logs logs = {0};
    AUTO(audit_view_free) struct audit_view view = {0};
    const char *since = NULL;
    const char *until = NULL;
    const struct flag flags[] = {
        {"since", "TIME", "a time ago, such as 2h, or a date, in UTC unless it has an offset", .value = &since},
        {"until", "TIME", "the same", .value = &until},
        {"event", "NAME", "start, run, check, upload, connection, rotation, ...", .value = &view.wanted[BY_EVENT]},
        {"id", "ID", "one request, or the start of its id", .value = &view.wanted[BY_ID]},
        {"tenant", "NAME", "one tenant", .value = &view.wanted[BY_TENANT]},
        {"agent", "NAME", "as the caller named itself", .value = &view.wanted[BY_AGENT]},
        {"session", "ID", "one session", .value = &view.wanted[BY_SESSION]},
        {"profile", "NAME", "one profile", .value = &view.wanted[BY_PROFILE]},
        {"status", "NAME", "ok, failed, rejected, timeout, ...", .value = &view.wanted[BY_STATUS]},
        {"alert", "NAME", "rejected, policy_warning, nonzero_exit, slow, large_output or repeated_code",
         .value = &view.wanted[BY_ALERT]},
        {"rule", "NAME", "a rule of the policy that was broken", .value = &view.wanted[BY_RULE]},
        {"summary", NULL, "print counts and durations", .is_set = &view.summary},
        {"json", NULL, "print whole records, or the summary, as JSON", .is_set = &view.json},
        {"config", "FILE", "the config file", .value = &logs.config_path},
        {0},
    };
    const struct usage usage = {
        "sandpool audit [OPTION...] [FILE...]\n       sandpool audit verify [OPTION...] [FILE...]\n\n"
        "Lists the records that match every filter. With no file, it reads the config's logs.",
        flags, .notes = NULL};
    int parsed = options_parse(argc, argv, &usage, &logs.paths, error);
    if (parsed != 0)
        return parsed;
    TRY(audit_view_check(&view, error));
    TRY(parse_time("since", since, &view.since, error));
    TRY(parse_time("until", until, &view.until, error));
    TRY(find_logs(&logs, view.wanted[BY_TENANT], error));
    for (size_t i = 0; i < BUFFER_COUNT(&logs.paths, const char *); i++) {
        const char *path = BUFFER_ITEMS(&logs.paths, const char *)[i];
        int read = !path || ended_before(path, &view.since)
                       ? 0
                       : log_read(path, audit_view_add, &view, &(struct chain_head){0}, error);
        if (read < 0)
            return read == SANDPOOL_E_CANCELLED ? 0 : read; /* by a reader that has gone, such as head */
    }
    audit_view_finish(&view);
    return 0;
}

static void print_verification(const char *path, const struct verification *done, const sandpool_error *fault,
                               bool as_json)
{
    const char *head = done->records && !fault ? done->head.hash.text : NULL;
    struct json_writer json = {.stream = stdout};
    if (as_json) {
        json_open(&json, NULL, '{');
        json_put_text(&json, "path", path);
        json_put_bool(&json, "intact", !fault);
        json_put_integer(&json, "records", (int64_t)done->records);
        json_put_integer(&json, "first_seq", (int64_t)done->first_seq);
        json_put_integer(&json, "recovered", (int64_t)done->recovered);
        json_put_text(&json, "head", head);
        json_put_text(&json, "error", fault ? sandpool_error_message(fault) : NULL);
        json_close(&json, '}');
        putchar('\n');
    } else if (fault) {
        console_say("not intact: %s", sandpool_error_message(fault));
    } else {
        printf("intact: %" PRIu64 " records%s", done->records, done->key.secret.size ? ", keyed" : "");
        if (done->first_seq > 1)
            printf(", which go on from record %" PRIu64 " of an earlier file", done->first_seq - 1);
        if (done->recovered)
            printf(", and %" PRIu64 " of them from an unfinished line", done->recovered);
        AUTO(free_p) char *name = text_line(path);
        printf(", up to the end of %s\nhead: %s\n", name ? name : "", head ? head : "none");
    }
}

static void verification_free(struct verification *verification)
{
    chain_key_free(&verification->key);
}

/* `paths` ends with NULL. */
static int verify_log(const char **paths, struct verification verification, bool json, bool *intact,
                      sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *fault = NULL;
    int result = 0;
    for (; result == 0 && *paths; paths++)
        result = verify_file(&verification, *paths, &fault);
    if (result < 0 && result != SANDPOOL_E_AUDIT)
        return fail_with(error, &fault);
    if (!fault && verification.wanted_hash && !verification.has_wanted_hash)
        error_set(&fault, SANDPOOL_E_AUDIT,
                  "no record has the hash %.80s: the log was cut short or rewritten, or that record is in another file",
                  verification.wanted_hash);
    print_verification(paths[-1], &verification, fault, json);
    *intact &= !fault;
    return 0;
}

static int verify(int argc, char **argv, bool *intact, sandpool_error **error)
{
    AUTO(logs_free) struct logs logs = {0};
    AUTO(verification_free) struct verification verification = {0};
    const char *key_file = NULL;
    const char *tenant = NULL;
    bool json = false;
    const struct flag flags[] = {
        {"key-file", "FILE", "the chain's key, in place of audit.key_file; or none", .value = &key_file},
        {"head", "HASH", "a head that was printed earlier, which must still be in the chain",
         .value = &verification.wanted_hash},
        {"tenant", "NAME", "with no file: only that tenant's log", .value = &tenant},
        {"json", NULL, "print JSON", .is_set = &json},
        {"config", "FILE", "the config file", .value = &logs.config_path},
        {0},
    };
    const struct usage usage = {"sandpool audit verify [OPTION...] [FILE...]\n\nChecks the hash chain through the "
                                "files, oldest first, and prints its head.",
                                flags, .notes = "Exit codes: 0 intact, 1 not intact, 125 it could not be checked."};
    int result = options_parse(argc, argv, &usage, &logs.paths, error);
    if (result != 0)
        return result;
    TRY(find_logs(&logs, tenant, error));
    TRY(chain_key_load(!key_file                      ? logs.config->audit.key_file
                       : text_equal(key_file, "none") ? NULL
                                                      : key_file,
                       &verification.key, error));
    const char **paths = BUFFER_ITEMS(&logs.paths, const char *);
    for (size_t i = 0; i < BUFFER_COUNT(&logs.paths, const char *); i++) {
        TRY(verify_log(paths + i, verification, json, intact, error));
        verification.wanted_hash = NULL;
        while (paths[i])
            i++;
    }
    return 0;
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
    if (verifies) {
        memmove((void *)(argv + 2), (void *)(argv + 1), (size_t)(word - 1) * sizeof *argv);
        argv[1] = (char *)"audit verify";
    }
    int result = verifies ? verify(argc - 1, argv + 1, &intact, &error) : list(argc, argv, &error);
    return intact || result < 0 ? console_exit_code(result, error) : EXIT_FOUND_FAULT;
}
