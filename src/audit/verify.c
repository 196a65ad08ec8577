#include "audit/reader.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

#define fail_at(error, line, format, ...) \
    fail(error, SANDPOOL_E_AUDIT, "%s:%" PRIu64 ": " format, (line)->path, (line)->number, ##__VA_ARGS__)

static int check_record(const struct log_line *line, const struct chain_key *key, struct chain_link *link,
                        sandpool_error **error)
{
    if (json_member_integer(line->record, "v", 0) > AUDIT_FORMAT)
        return fail_at(error, line, "the record has a newer format than this sandpool reads; use a newer one");
    if (!line->record || !chain_read(line->text, line->size, link))
        return fail_at(error, line, "%s",
                       line->is_finished ? "this is not an audit record as sandpool wrote it"
                                         : "the last line is unfinished, as after a crash; the next record repairs it");
    if (link->keyed && key->secret.size == 0)
        return fail(error, SANDPOOL_E_INVALID, "%s is keyed; give the key with --key-file, or audit.key_file",
                    line->path);
    if (!link->keyed && key->secret.size > 0)
        return fail_at(error, line, "the record has no key: it is older than the key, or was rewritten without it");
    if (!chain_hash_matches(line->text, line->size, key))
        return fail_at(error, line, "the record was edited%s", link->keyed ? ", or this is the wrong key" : "");
    return 0;
}

int verify_line(const struct log_line *line, void *context, sandpool_error **error)
{
    struct verification *so_far = context;
    struct chain_link link;
    TRY(check_record(line, &so_far->key, &link, error));
    const char *event = json_member_text(line->record, "event");
    bool may_start_here = so_far->records == 0 && text_equal(event, "continued");
    if (!may_start_here && link.head.seq != so_far->head.seq + 1)
        return fail_at(error, line,
                       "record %" PRIu64 " stands where record %" PRIu64 " should: records were removed or reordered%s",
                       link.head.seq, so_far->head.seq + 1,
                       line->number == 1 && so_far->records ? ", or the files are not given oldest first" : "");
    if (!may_start_here && !chain_follows(&link, &so_far->head))
        return fail_at(error, line, "the record does not follow the one before it, which was replaced or rewritten");
    so_far->first_seq = so_far->records++ ? so_far->first_seq : link.head.seq;
    so_far->recovered += text_equal(event, "recovered");
    so_far->head = link.head;
    so_far->has_wanted_hash |= so_far->wanted_hash && (strcasecmp(so_far->wanted_hash, link.head.hash.text) == 0 ||
                                                       strcasecmp(so_far->wanted_hash, link.previous.text) == 0);
    return 0;
}

int verify_file(struct verification *verification, const char *path, sandpool_error **error)
{
    struct chain_head written = {0};
    TRY(log_read(path, verify_line, verification, &written, error));
    if (verification->records > 0 && written.seq > verification->head.seq)
        return fail(error, SANDPOOL_E_AUDIT,
                    "%s ends at record %" PRIu64 ", but %" PRIu64 " were written: the last ones were removed", path,
                    verification->head.seq, written.seq);
    return 0;
}
