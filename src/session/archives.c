#include "session/archives.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/files.h"
#include "session/files.h"
#include "session/find.h"
#include "session/records.h"
#include "session/streams.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <search.h>
#include <sys/stat.h>

/* So many entries are under way at once, since each takes a round trip. */
enum { UNDER_WAY = 16 };

DEFINE_RELEASE(struct archive_entry, archive_entry_free)

struct transfer {
    struct session *session;
    const char *folder;
    struct archive *archive;
    archive_sink *sink;
    archive_source *source;
    void *context;
    sandpool_error *failure; /* of the sink or the source */
    bool is_abandoned;
    struct arena arena;
    struct buffer entries; /* of sandpool_entry */
    void *links;           /* a tree of the paths of those that have been unpacked */
    uint64_t bytes, link_bytes;
    struct channel *channels[UNDER_WAY];
    struct buffer paths[UNDER_WAY];
};

static void transfer_free(struct transfer *transfer)
{
    tdestroy(transfer->links, free);
    /* Freeing would write the archive's end, and so pass a part off as the whole. */
    transfer->is_abandoned = true;
    if (transfer->archive)
        archive_free(transfer->archive);
    for (size_t i = 0; i < UNDER_WAY; i++) {
        channel_close(transfer->channels[i]);
        buffer_free(&transfer->paths[i]);
    }
    buffer_free(&transfer->entries);
    arena_free(&transfer->arena);
    sandpool_error_free(transfer->failure);
    session_release(transfer->session);
}

static int fail_archive(struct transfer *transfer, sandpool_error **error)
{
    const char *reason = archive_error_string(transfer->archive);
    if (transfer->failure)
        return fail_with(error, &transfer->failure);
    return fail(error, SANDPOOL_E_INVALID, "%s: %s",
                transfer->source ? "the archive is not a whole tar, plain or with gzip" : "cannot make the archive",
                reason ? reason : "no reason is known");
}

static int join_path(const struct transfer *transfer, const char *name, struct buffer *path, sandpool_error **error)
{
    buffer_truncate(path, 0);
    buffer_printf(path, "%s%s%s", transfer->folder, *transfer->folder && *name ? "/" : "", name);
    return path->failed ? fail_memory(error) : session_check_path(buffer_text(path), error);
}

static void keep_entry(void *context, const sandpool_entry *entry)
{
    struct transfer *transfer = context;
    sandpool_entry copy = *entry;
    if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode) && !S_ISLNK(entry->mode))
        return;
    copy.path = arena_text(&transfer->arena, entry->path);
    copy.target = S_ISLNK(entry->mode) ? arena_text(&transfer->arena, entry->target) : "";
    transfer->entries.failed |= !copy.path || !copy.target;
    buffer_append(&transfer->entries, &copy, sizeof copy);
    if (S_ISREG(entry->mode) && __builtin_add_overflow(transfer->bytes, entry->size, &transfer->bytes))
        transfer->bytes = UINT64_MAX;
}

static int check_bytes(const struct transfer *transfer, sandpool_error **error)
{
    uint64_t most = session_most_bytes(transfer->session->access.profile, transfer->folder);
    return transfer->bytes <= most ? 0
                                   : fail_named(error, SANDPOOL_E_LIMIT, "no_space",
                                                "the files add up to more than %s, which is the most for one archive",
                                                show_size((int64_t)most).text);
}

static la_ssize_t pass_to_sink(struct archive *archive, void *context, const void *bytes, size_t size)
{
    (void)archive;
    struct transfer *transfer = context;
    return transfer->is_abandoned || transfer->failure ||
                   transfer->sink(transfer->context, bytes, size, &transfer->failure) < 0
               ? -1
               : (la_ssize_t)size;
}

static int write_header(struct transfer *transfer, const sandpool_entry *entry, sandpool_error **error)
{
    AUTO(archive_entry_free_p) struct archive_entry *header = archive_entry_new();
    if (!header)
        return fail_memory(error);
    archive_entry_copy_pathname(header, entry->path);
    archive_entry_set_mode(header, entry->mode & (S_IFMT | ACCESSPERMS));
    archive_entry_set_size(header, S_ISREG(entry->mode) ? (la_int64_t)entry->size : 0);
    archive_entry_set_mtime(header, entry->modified_seconds < 0 ? 0 : entry->modified_seconds & UINT32_MAX, 0);
    if (S_ISLNK(entry->mode))
        archive_entry_copy_symlink(header, entry->target);
    return archive_write_header(transfer->archive, header) < ARCHIVE_WARN ? fail_archive(transfer, error) : 0;
}

/* As the file is now, which may not be as it was listed. One that has gone is left out. */
static int pack_file(struct transfer *transfer, const char *name, size_t slot, sandpool_error **error)
{
    AUTO(channel_close_p) struct channel *channel = TAKE(transfer->channels[slot]);
    AUTO(sandpool_channel_close_p) sandpool_channel *stream = NULL;
    sandpool_entry entry;
    int failure = files_await_read(channel, &entry, error);
    if (failure == ENOENT)
        return 0;
    TRY(files_fail(transfer->session->access.profile, "read", transfer->paths[slot].data, failure, error));
    entry.path = name;
    entry.mode = S_IFREG | (entry.mode & ACCESSPERMS);
    transfer->bytes += entry.size;
    TRY(check_bytes(transfer, error));
    TRY(write_header(transfer, &entry, error));
    TRY(stream_new(transfer->session, &channel, CHANNEL_READ, entry.size, &stream, error));
    for (const sandpool_event *event = NULL;;) {
        TRY(stream_read(stream, INT64_MAX, -1, &event, error));
        if (event->kind == SANDPOOL_EVENT_END)
            return 0;
        if (archive_write_data(transfer->archive, event->bytes, event->size) < 0)
            return fail_archive(transfer, error);
    }
}

static int pack_entries(struct transfer *transfer, sandpool_error **error)
{
    const sandpool_entry *entries = BUFFER_ITEMS(&transfer->entries, sandpool_entry);
    size_t count = BUFFER_COUNT(&transfer->entries, sandpool_entry);
    transfer->bytes = 0;
    for (size_t packed = 0, asked = 0; packed < count; packed++) {
        for (; asked < count && asked < packed + UNDER_WAY; asked++) {
            struct buffer *path = &transfer->paths[asked % UNDER_WAY];
            if (!S_ISREG(entries[asked].mode))
                continue;
            TRY(join_path(transfer, entries[asked].path, path, error));
            TRY(files_begin_read(&transfer->session->access, path->data, 0, UINT64_MAX,
                                 &transfer->channels[asked % UNDER_WAY], error));
        }
        TRY(S_ISREG(entries[packed].mode) ? pack_file(transfer, entries[packed].path, packed % UNDER_WAY, error)
                                          : write_header(transfer, &entries[packed], error));
    }
    return 0;
}

static int pack(struct transfer *transfer, sandpool_error **error)
{
    uint64_t left_out = 0;
    TRY(files_list(&transfer->session->access,
                   (struct listing_order){transfer->folder, INT_MAX, .most = ARCHIVE_MOST_ENTRIES}, keep_entry,
                   transfer, &left_out, error));
    if (left_out > 0)
        return fail(error, SANDPOOL_E_LIMIT,
                    "the folder has more than %d entries, or some that are unreadable or too deep; take parts of it",
                    ARCHIVE_MOST_ENTRIES);
    TRY(check_bytes(transfer, error));
    if (transfer->entries.failed || !(transfer->archive = archive_write_new()))
        return fail_memory(error);
    /* This format keeps a name's bytes as they are, whatever the locale. */
    if (archive_write_set_format_gnutar(transfer->archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(transfer->archive, FRAME_CHUNK) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(transfer->archive, 1) != ARCHIVE_OK ||
        archive_write_open(transfer->archive, transfer, NULL, pass_to_sink, NULL) != ARCHIVE_OK)
        return fail_archive(transfer, error);
    TRY(pack_entries(transfer, error));
    return archive_write_close(transfer->archive) != ARCHIVE_OK ? fail_archive(transfer, error) : 0;
}

int session_pack(const struct caller *caller, const char *path, archive_sink *sink, void *context,
                 sandpool_error **error)
{
    AUTO(transfer_free) struct transfer transfer = {.folder = path, .sink = sink, .context = context};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_check_path(path, &cause);
    result = result < 0 ? result : session_find(caller, &transfer.session, &cause);
    result = result < 0 ? result : pack(&transfer, &cause);
    return record_outcome(
        caller, (struct session_record){"pack", transfer.session ? transfer.session->id.text : NULL, .path = path},
        result, &cause, error);
}

static la_ssize_t take_from_source(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct transfer *transfer = context;
    ssize_t size = transfer->source(transfer->context, bytes, &transfer->failure);
    return size < 0 ? -1 : size;
}

static int await_slot(struct transfer *transfer, size_t slot, sandpool_error **error)
{
    AUTO(channel_close_p) struct channel *change = TAKE(transfer->channels[slot]);
    return !change ? 0
                   : files_fail(transfer->session->access.profile, "write", buffer_text(&transfer->paths[slot]),
                                files_await(change, error), error);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* Under an absolute folder links are followed, and the archive's own must not lead a later entry out of it. */
static int check_links(const struct transfer *transfer, struct buffer *path, sandpool_error **error)
{
    for (size_t end = 1; transfer->links && end <= path->size; end++) {
        char after = path->data[end];
        path->data[end] = '\0';
        bool is_link = (after == '/' || !after) && tfind(path->data, &transfer->links, by_text);
        path->data[end] = after;
        if (is_link)
            return fail(error, SANDPOOL_E_INVALID,
                        "the archive's entry '%.200s' lies at or under a link of that archive; what came before it was "
                        "unpacked",
                        path->data);
    }
    return 0;
}

static int note_link(struct transfer *transfer, const char *path, sandpool_error **error)
{
    enum { MOST_LINK_BYTES = 16 << 20 };
    if ((transfer->link_bytes += strlen(path)) > MOST_LINK_BYTES)
        return fail(error, SANDPOOL_E_LIMIT,
                    "the paths of the archive's links take more than 16 MiB, which is the limit");
    char *copy = strdup(path);
    char **kept = copy ? tsearch(copy, &transfer->links, by_text) : NULL;
    if (!kept || *kept != copy)
        free(copy);
    return kept ? 0 : fail_memory(error);
}

static int place_entry(const struct transfer *transfer, const char *name, struct buffer *path, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer clean = {0};
    for (const char *part = name, *end = NULL; part && *part; part = end + strspn(end, "/")) {
        end = part + strcspn(part, "/");
        if (end - part != 1 || *part != '.')
            buffer_printf(&clean, "%s%.*s", clean.size ? "/" : "", (int)(end - part), part);
    }
    if (!name || *name == '/' || (clean.size > 0 && !path_stays_inside(clean.data)))
        return fail(error, SANDPOOL_E_INVALID,
                    "the archive's entry '%.200s' does not stay inside its folder; what came before it was unpacked",
                    name ? name : "");
    TRY(clean.failed ? fail_memory(error) : join_path(transfer, buffer_text(&clean), path, error));
    return check_links(transfer, path, error);
}

static int unpack_file(struct transfer *transfer, struct archive_entry *entry, size_t slot, sandpool_error **error)
{
    const struct access *access = &transfer->session->access;
    const char *path = transfer->paths[slot].data;
    TRY(files_begin_write(access,
                          (struct write_order){path, archive_entry_perm(entry), .modified = archive_entry_mtime(entry)},
                          &transfer->channels[slot], error));
    char piece[FRAME_CHUNK];
    for (la_ssize_t got = 0; (got = archive_read_data(transfer->archive, piece, sizeof piece)) != 0;) {
        if (got < 0)
            return fail_archive(transfer, error);
        transfer->bytes += (uint64_t)got;
        TRY(check_bytes(transfer, error));
        TRY(files_fail(access->profile, "write", path, files_write(transfer->channels[slot], piece, (size_t)got, error),
                       error));
    }
    return files_end_write(transfer->channels[slot], error);
}

static int unpack_entry(struct transfer *transfer, struct archive_entry *entry, size_t slot, sandpool_error **error)
{
    const struct access *access = &transfer->session->access;
    struct channel **change = &transfer->channels[slot];
    TRY(place_entry(transfer, archive_entry_pathname(entry), &transfer->paths[slot], error));
    const char *path = buffer_text(&transfer->paths[slot]);
    if (archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry))
        return unpack_file(transfer, entry, slot, error);
    if (archive_entry_size(entry) > 0)
        return fail(error, SANDPOOL_E_INVALID, "the archive's entry '%.200s' has contents, and is no file", path);
    if (archive_entry_hardlink(entry)) {
        AUTO(buffer_free) struct buffer target = {0};
        TRY(place_entry(transfer, archive_entry_hardlink(entry), &target, error));
        return files_make_link(access, path, buffer_text(&target), true, change, error);
    }
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return files_make_folder(access, path, archive_entry_perm(entry) | S_IRWXU, change, error);
    const char *target = archive_entry_symlink(entry);
    TRY(target && *path == '/' ? note_link(transfer, path, error) : 0);
    if (target && strlen(target) < PATH_MAX)
        return files_make_link(access, path, target, false, change, error);
    return fail(error, SANDPOOL_E_INVALID,
                "the archive's entry '%.200s' is no file, folder or link; what came before it was unpacked", path);
}

static int unpack(struct transfer *transfer, sandpool_error **error)
{
    struct archive *archive = transfer->archive = archive_read_new();
    struct archive_entry *entry = NULL;
    if (!archive)
        return fail_memory(error);
    if (archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
        archive_read_open(archive, transfer, NULL, take_from_source, NULL) != ARCHIVE_OK)
        return fail_archive(transfer, error);
    TRY(join_path(transfer, "", &transfer->paths[0], error));
    TRY(files_make_folder(&transfer->session->access, transfer->folder, 0755, &transfer->channels[0], error));
    size_t count = 1;
    for (int read = 0; (read = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF; count++) {
        /* A warning is for a name that the locale cannot show, whose bytes are right all the same. */
        if (read != ARCHIVE_OK && read != ARCHIVE_WARN)
            return fail_archive(transfer, error);
        if (count > ARCHIVE_MOST_ENTRIES)
            return fail(error, SANDPOOL_E_LIMIT, "the archive has more than %d entries, which is the limit",
                        ARCHIVE_MOST_ENTRIES);
        TRY(await_slot(transfer, count % UNDER_WAY, error));
        TRY(unpack_entry(transfer, entry, count % UNDER_WAY, error));
    }
    for (size_t i = 0; i < UNDER_WAY; i++)
        TRY(await_slot(transfer, (count + i) % UNDER_WAY, error));
    return 0;
}

int session_unpack(const struct caller *caller, const char *path, archive_source *source, void *context,
                   sandpool_error **error)
{
    AUTO(transfer_free) struct transfer transfer = {.folder = path, .source = source, .context = context};
    TRY(session_check_path(path, error));
    TRY(session_find(caller, &transfer.session, error));
    TRY(record_session(caller, (struct session_record){"unpack", transfer.session->id.text, .path = path}, error));
    return unpack(&transfer, error);
}
