#include "cli/audit_verify.h"

#include "audit/reader.h"
#include "base/text.h"
#include "cli/audit_source.h"
#include "cli/console.h"
#include "cli/options.h"

#include <inttypes.h>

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
        printf("intact: %" PRIu64 " record%s%s", done->records, done->records == 1 ? "" : "s",
               done->key.secret.size ? ", keyed" : "");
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

/* `paths` are that log's, and end with NULL. */
static int verify_log(const struct audit_files *logs, size_t log, const char **paths, struct verification verification,
                      bool json, bool *intact, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *fault = NULL;
    int result = 0;
    for (; result == 0 && *paths; paths++)
        result = verify_file(&verification, *paths, &fault);
    /* A file that has moved away looks like a gap in the chain, or leaves a shorter one that passes. */
    TRY(audit_files_confirm(logs, log, error));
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

int audit_verify(int argc, char **argv, bool *intact, sandpool_error **error)
{
    AUTO(audit_files_free) struct audit_files logs = {0};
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
    TRY(audit_files_find(&logs, tenant, error));
    if (logs.paths.size == 0)
        return fail(error, SANDPOOL_E_INVALID, "audit.path is 'none'; name a file, or - for stdin");
    TRY(chain_key_load(!key_file                      ? logs.config->audit.key_file
                       : text_equal(key_file, "none") ? NULL
                                                      : key_file,
                       &verification.key, error));
    const char **paths = BUFFER_ITEMS(&logs.paths, const char *);
    for (size_t log = 0, i = 0; i < BUFFER_COUNT(&logs.paths, const char *); log++, i++) {
        TRY(verify_log(&logs, log, paths + i, verification, json, intact, error));
        verification.wanted_hash = NULL;
        while (paths[i])
            i++;
    }
    return 0;
}
