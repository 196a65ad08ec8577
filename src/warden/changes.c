/* Reading every file after every run would be slow, so times tell what changed. Two gaps in them are closed here:
 * - They move in ticks, so a write soon after the last one may not show. A recent time is set back to the last
 *   nanosecond of a millisecond, and the next write will not give that value again.
 * - On tmpfs, a write through mmap may move only the access time. Such a file's contents are compared. */
#include "warden/changes.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"
#include "warden/hash.h"
#include "warden/host.h"
#include "warden/notices.h"
#include "warden/servers.h"
#include "warden/spare.h"
#include "warden/tree.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

/* With fewer files than this, a walk costs less than watching does. */
enum { WORTH_WATCHING = 128 };

struct known_file {
    uint64_t place;    /* of its path */
    uint64_t identity; /* of its path and status */
    uint64_t contents;
};

struct collection {
    struct buffer now_known;
    uint64_t files_left;
    uint64_t bytes_left;
    uint64_t left_out;
    time_t began;
};

static struct buffer known;
static struct buffer arrived; /* kept apart, since an upload can end in the middle of a collection */
static size_t sorted_size;    /* of the part of `known` that is in order */
static size_t unreached;      /* by the last walk */

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static struct timespec just_before(struct timespec time)
{
    return time.tv_nsec ? (struct timespec){time.tv_sec, time.tv_nsec - 1}
                        : (struct timespec){time.tv_sec - 1, 999999999};
}

static uint64_t place_of(const char *path)
{
    return hash_mix(0, path, strlen(path));
}

/* Not the change time: links and our own stamps move it without touching the contents. */
static uint64_t identity_of(const char *path, const struct stat *status)
{
    const int64_t marks[] = {(int64_t)status->st_ino, status->st_size, nanoseconds(status->st_mtim)};
    return hash_mix(place_of(path), marks, sizeof marks);
}

/* The access time that says "not opened since we looked". Being older than the file, the next access replaces it. */
static struct timespec untouched_mark(const struct stat *status)
{
    return just_before(status->st_mtim);
}

/* Sets the file's times as described above, and brings `status` up to date. */
static void stamp(int fd, struct stat *status)
{
    if (fstat(fd, status) < 0)
        return;
    long within_ms = status->st_mtim.tv_nsec % 1000000;
    if (status->st_mtim.tv_sec >= time(NULL) - 1 && within_ms != 999999) {
        status->st_mtim.tv_nsec -= within_ms;
        status->st_mtim = just_before(status->st_mtim);
    }
    futimens(fd, (const struct timespec[]){untouched_mark(status), status->st_mtim});
    fstat(fd, status);
}

static uint64_t read_contents(int fd, off_t size, bool send)
{
    static char chunk[FRAME_CHUNK];
    uint64_t hash = 0;
    for (off_t at = 0; at < size;) {
        ssize_t got = pread(fd, chunk, (size_t)MIN(size - at, FRAME_CHUNK), at);
        if (got <= 0)
            break;
        hash = hash_mix(hash, chunk, (size_t)got);
        at += got;
        if (send)
            frame_write(host_outbox(), FRAME_DATA, chunk, (size_t)got);
        if (send && host_outbox()->size >= FRAME_CHUNK)
            host_flush();
    }
    return hash;
}

void changes_remember(const char *path, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    uint64_t contents = read_contents(fd, status.st_size, false);
    stamp(fd, &status);
    buffer_append(&arrived, &(struct known_file){place_of(path), identity_of(path, &status), contents},
                  sizeof(struct known_file));
}

/* It keeps its time of change, which is in the past already. */
static void adopt_entry(const struct tree_entry *entry, void *unused)
{
    (void)unused;
    const struct stat *status = entry->status;
    AUTO(close_p) int fd = S_ISREG(status->st_mode) ? tree_open(entry) : -1;
    if (fd < 0)
        return;
    bool is_sparse = status->st_blocks * 512 < status->st_size;
    const struct known_file file = {place_of(entry->path), identity_of(entry->path, status),
                                    is_sparse ? 0 : read_contents(fd, status->st_size, false)};
    futimens(fd, (const struct timespec[]){untouched_mark(status), status->st_mtim});
    buffer_append(&arrived, &file, sizeof file);
}

void changes_remember_all(int root)
{
    tree_walk(root, adopt_entry, NULL);
}

static int by_identity(const void *left, const void *right)
{
    uint64_t a = ((const struct known_file *)left)->identity;
    uint64_t b = ((const struct known_file *)right)->identity;
    return (a > b) - (a < b);
}

static const struct known_file *find_known(const struct tree_entry *entry)
{
    const struct known_file wanted = {.identity = identity_of(entry->path, entry->status)};
    return known.size
               ? bsearch(&wanted, known.data, BUFFER_COUNT(&known, struct known_file), sizeof wanted, by_identity)
               : NULL;
}

static uint64_t send_file(struct collection *collection, const char *path, int fd, off_t size)
{
    if (collection->files_left == 0 || (uint64_t)size > collection->bytes_left) {
        collection->left_out++;
        return 0;
    }
    collection->files_left--;
    collection->bytes_left -= (uint64_t)size;
    host_announce_file(path, (uint64_t)size);
    uint64_t contents = read_contents(fd, size, true);
    frame_write(host_outbox(), FRAME_END, NULL, 0);
    return contents;
}

static void collect_entry(const struct tree_entry *entry, void *context)
{
    struct collection *collection = context;
    if (S_ISDIR(entry->status->st_mode))
        notices_watch(entry->path);
    if (!S_ISREG(entry->status->st_mode) || text_starts_with(entry->path, WORKSPACE_ARRIVING))
        return;
    const struct known_file *before = find_known(entry);
    /* The mark may be fresh from a visit by another of the file's names. */
    bool just_stamped = entry->status->st_nlink > 1 && entry->status->st_ctim.tv_sec >= collection->began - 1;
    if (before && !just_stamped && nanoseconds(entry->status->st_atim) == nanoseconds(untouched_mark(entry->status))) {
        buffer_append(&collection->now_known, before, sizeof *before);
        return;
    }
    AUTO(close_p) int fd = tree_open(entry);
    if (fd < 0) {
        collection->left_out += fd != -ENOENT;
        return;
    }
    struct stat status = *entry->status;
    stamp(fd, &status);
    /* Contents of 0 mark a file that was left out, which may be sparse and endless. */
    bool same = before && (before->contents == 0 || before->contents == read_contents(fd, status.st_size, false));
    struct known_file now = {
        .place = place_of(entry->path),
        .identity = identity_of(entry->path, &status),
        .contents = same ? before->contents : send_file(collection, entry->path, fd, status.st_size),
    };
    buffer_append(&collection->now_known, &now, sizeof now);
}

static void collect_all(int root, struct collection *collection)
{
    if (BUFFER_COUNT(&known, struct known_file) >= WORTH_WATCHING)
        notices_restart();
    else
        notices_stop();
    unreached = tree_walk(root, collect_entry, collection);
    buffer_free(&known);
    known = collection->now_known;
    sorted_size = 0;
}

/* Keeps the order. */
static void forget(const char *path)
{
    struct known_file *files = BUFFER_ITEMS(&known, struct known_file);
    uint64_t place = place_of(path);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&known, struct known_file); i++)
        if (files[i].place != place)
            files[kept++] = files[i];
    buffer_truncate(&known, kept * sizeof *files);
    sorted_size = known.size;
}

/* A write through one link changes the file under names that no notice gives. */
static bool each_has_one_name(int root, const struct buffer *paths)
{
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        struct stat status;
        if (!path_stays_inside(paths->data + at) ||
            (fstatat(root, paths->data + at, &status, AT_SYMLINK_NOFOLLOW) < 0 ? errno != ENOENT : status.st_nlink > 1))
            return false;
    }
    return true;
}

static void collect_only(int root, const struct buffer *paths, struct collection *collection)
{
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        const char *path = paths->data + at;
        struct stat status;
        AUTO(close_p) int folder = open_parent(root, path, false);
        if (folder >= 0 && fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
            collect_entry(&(struct tree_entry){folder, path_leaf(path), path, &status}, collection);
        forget(path);
    }
    buffer_append(&known, collection->now_known.data, collection->now_known.size);
    buffer_free(&collection->now_known);
}

void changes_send(int root, uint64_t most_files, uint64_t most_bytes)
{
    buffer_append(&known, arrived.data, arrived.size);
    buffer_free(&arrived);
    if (known.size > sorted_size)
        qsort(known.data, BUFFER_COUNT(&known, struct known_file), sizeof(struct known_file), by_identity);
    sorted_size = known.size;
    struct collection collection = {.files_left = most_files, .bytes_left = most_bytes, .began = time(NULL)};
    AUTO(buffer_free) struct buffer written = {0};
    /* A process that lives on may have a file mapped, and of that there is no notice yet. */
    if (BUFFER_COUNT(&known, struct known_file) >= WORTH_WATCHING && servers_are_alone(spare_pid()) &&
        notices_take(&written) && each_has_one_name(root, &written))
        collect_only(root, &written, &collection);
    else
        collect_all(root, &collection);
    host_end_files(collection.left_out + unreached);
}

void changes_forget(void)
{
    notices_stop();
    buffer_free(&arrived);
    buffer_free(&known);
    sorted_size = 0;
}
