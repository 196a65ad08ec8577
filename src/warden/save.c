/* The fingerprint covers the contents, since a write through mmap moves no time on tmpfs. It is a sum over the entries,
 * since a restored folder lists them in another order. */
#include "warden/save.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "warden/hash.h"
#include "warden/host.h"
#include "warden/metadata.h"
#include "warden/tree.h"
#include "warden/workspace.h"
#include "wire/checkpoint.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <sys/param.h>
#include <sys/xattr.h>

struct saving {
    bool sends;
    struct buffer records; /* that have not left yet */
    struct buffer scratch;
    void *linked; /* the inodes with several names that this mount has shown */
    uint64_t mount;
    size_t skipped_depth; /* inside a folder that is still arriving */
    struct survey survey;
};

static size_t begin_record(struct saving *saving, enum tree_record type)
{
    return frame_begin(&saving->records, (enum frame_type)type);
}

static void pass_on(struct saving *saving)
{
    if (saving->records.failed)
        warden_abort("out of memory");
    if (saving->sends) {
        frame_write(host_outbox(), FRAME_DATA, saving->records.data, saving->records.size);
        host_flush();
    }
    buffer_truncate(&saving->records, 0);
}

static void end_record(struct saving *saving, size_t start)
{
    frame_end(&saving->records, start);
    if (saving->records.size >= FRAME_CHUNK)
        pass_on(saving);
}

static void end_with_times(struct saving *saving, size_t start, const struct stat *status)
{
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    for (size_t i = 0; i < COUNT(times); i++) {
        frame_add_number(&saving->records, (uint64_t)times[i].tv_sec);
        frame_add_number(&saving->records, (uint64_t)times[i].tv_nsec);
    }
    end_record(saving, start);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_mix(hash, text, strlen(text) + 1);
}

static uint64_t hash_status(uint64_t hash, const struct stat *status)
{
    const int64_t marks[] = {status->st_mode, S_ISREG(status->st_mode) ? status->st_size : 0, status->st_mtim.tv_sec,
                             status->st_mtim.tv_nsec};
    return hash_mix(hash, marks, sizeof marks);
}

static char *room_for(struct buffer *buffer, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        warden_abort("out of memory");
    return room;
}

static uint64_t put_attribute(struct saving *saving, int fd, const char *name, uint64_t seed)
{
    size_t start = begin_record(saving, TREE_ATTRIBUTE);
    frame_add_text(&saving->records, name);
    char *value = room_for(&saving->records, XATTR_SIZE_MAX);
    ssize_t size = fgetxattr(fd, name, value, XATTR_SIZE_MAX);
    if (size < 0) {
        buffer_truncate(&saving->records, start);
        return 0;
    }
    uint64_t hash = hash_mix(hash_text(seed + (uint64_t)size, name), value, (size_t)size);
    buffer_commit(&saving->records, (size_t)size);
    end_record(saving, start);
    return hash;
}

/* Attributes come last, or a folder's default ACL would pass to what it holds. Security labels are the engine's. */
static void put_close(struct saving *saving, int fd, const struct stat *status, uint64_t seed)
{
    ssize_t size = flistxattr(fd, NULL, 0);
    char *names = size > 0 ? room_for(&saving->scratch, XATTR_LIST_MAX) : NULL;
    size = names ? flistxattr(fd, names, XATTR_LIST_MAX) : 0;
    bool is_opened_up = size > 0 && !(status->st_mode & S_IRUSR) && fchmod(fd, status->st_mode | S_IRUSR) == 0;
    /* An ACL may take away the permission to set the others. */
    static const char *const kinds[] = {"user.", "system.posix_acl_"};
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
            if (text_starts_with(names + at, kinds[kind]))
                saving->survey.fingerprint += put_attribute(saving, fd, names + at, seed);
    if (is_opened_up)
        fchmod(fd, status->st_mode);
    size_t start = begin_record(saving, TREE_CLOSE);
    frame_add_number(&saving->records, status->st_mode & ALLPERMS);
    end_with_times(saving, start, status);
}

static uint64_t put_bytes(struct saving *saving, int fd, off_t at, off_t end, uint64_t hash)
{
    for (ssize_t got = 0; at < end; at += got) {
        size_t start = begin_record(saving, TREE_BYTES);
        frame_add_number(&saving->records, (uint64_t)at);
        char *room = room_for(&saving->records, FRAME_CHUNK);
        if ((got = pread(fd, room, (size_t)MIN(end - at, FRAME_CHUNK), at)) <= 0) {
            buffer_truncate(&saving->records, start);
            break;
        }
        hash = hash_mix(hash + (uint64_t)at, room, (size_t)got);
        buffer_commit(&saving->records, (size_t)got);
        end_record(saving, start);
    }
    return hash;
}

static uint64_t put_contents(struct saving *saving, int fd, off_t size, uint64_t hash)
{
    for (off_t at = 0, hole = 0; at < size && (at = lseek(fd, at, SEEK_DATA)) >= 0; at = hole) {
        if ((hole = lseek(fd, at, SEEK_HOLE)) <= at)
            break;
        hash = put_bytes(saving, fd, at, MIN(hole, size), hash);
    }
    return hash;
}

static int by_inode(const void *left, const void *right)
{
    return (*(const ino_t *)left > *(const ino_t *)right) - (*(const ino_t *)left < *(const ino_t *)right);
}

static bool is_new_inode(struct saving *saving, ino_t inode)
{
    if (tfind(&inode, &saving->linked, by_inode))
        return false;
    ino_t *copy = malloc(sizeof *copy);
    if (!copy || !tsearch(memcpy(copy, &inode, sizeof inode), &saving->linked, by_inode))
        warden_abort("out of memory");
    return true;
}

static void put_file(struct saving *saving, const struct tree_entry *entry, uint64_t place)
{
    const struct stat *status = entry->status;
    bool has_links = status->st_nlink > 1;
    AUTO(close_p) int fd = tree_open(entry);
    if (fd < 0) {
        saving->survey.left_out += fd != -ENOENT;
        return;
    }
    bool is_first = !has_links || is_new_inode(saving, status->st_ino);
    size_t start = begin_record(saving, is_first ? TREE_FILE : TREE_LINK);
    frame_add_text(&saving->records, entry->name);
    if (is_first)
        frame_add_number(&saving->records, (uint64_t)status->st_size);
    frame_add_number(&saving->records, has_links ? status->st_ino + 1 : 0);
    if (is_first)
        frame_add_text(&saving->records, metadata_of(status));
    end_record(saving, start);
    if (!is_first)
        return;
    /* Any of its names may come first. */
    uint64_t seed = hash_text(has_links ? hash_status(status->st_nlink, status) : place, metadata_of(status));
    saving->survey.fingerprint += put_contents(saving, fd, status->st_size, seed);
    put_close(saving, fd, status, seed);
}

static void put_symlink(struct saving *saving, const struct tree_entry *entry, uint64_t place)
{
    char target[PATH_MAX] = "";
    if (readlinkat(entry->folder, entry->name, target, sizeof target - 1) < 0)
        return;
    size_t start = begin_record(saving, TREE_SYMLINK);
    frame_add_text(&saving->records, entry->name);
    frame_add_text(&saving->records, target);
    end_with_times(saving, start, entry->status);
    saving->survey.fingerprint += hash_text(place, target);
}

static uint64_t place_of(const struct saving *saving, const struct tree_entry *entry)
{
    return hash_status(hash_text(saving->mount, entry->path), entry->status);
}

static void enter(const struct tree_entry *entry, void *context)
{
    struct saving *saving = context;
    mode_t mode = entry->status->st_mode;
    if (saving->skipped_depth > 0 || text_starts_with(entry->name, WORKSPACE_ARRIVING)) {
        saving->skipped_depth += S_ISDIR(mode);
        return;
    }
    uint64_t place = place_of(saving, entry);
    saving->survey.fingerprint += place;
    if (S_ISREG(mode) || S_ISLNK(mode)) {
        (S_ISREG(mode) ? put_file : put_symlink)(saving, entry, place);
        return;
    }
    size_t start = begin_record(saving, S_ISDIR(mode) ? TREE_FOLDER : TREE_NODE);
    frame_add_text(&saving->records, entry->name);
    if (S_ISDIR(mode)) {
        end_record(saving, start);
        return;
    }
    frame_add_number(&saving->records, mode);
    end_with_times(saving, start, entry->status);
}

static void leave(const struct tree_entry *entry, void *context)
{
    struct saving *saving = context;
    if (saving->skipped_depth > 0) {
        saving->skipped_depth--;
        return;
    }
    AUTO(close_p) int fd = tree_open(entry);
    put_close(saving, fd, entry->status, place_of(saving, entry));
}

static void put_mount(struct saving *saving, const char *path, const char *name)
{
    struct stat status = {0};
    stat(path, &status);
    bool is_opened_up = (status.st_mode & S_IRWXU) != S_IRWXU && chmod(path, status.st_mode | S_IRWXU) == 0;
    AUTO(close_p) int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    size_t start = begin_record(saving, TREE_MOUNT);
    frame_add_text(&saving->records, name);
    end_record(saving, start);
    /* Not its time, which the source of every block moves. */
    saving->mount = hash_text(status.st_mode, name);
    saving->survey.fingerprint += saving->mount;
    size_t left_out = tree_walk_within(root, (struct tree_bounds){INT_MAX, .leave = leave}, enter, saving);
    saving->survey.left_out += left_out;
    if (is_opened_up)
        chmod(path, status.st_mode);
    put_close(saving, root, &status, saving->mount);
    tdestroy(TAKE(saving->linked), free);
}

struct survey save_files(const struct settings *settings, bool sends)
{
    struct saving saving = {.sends = sends};
    for (char **path = settings->writable; *path; path++)
        put_mount(&saving, *path, text_equal(*path, settings->workspace) ? "" : *path);
    pass_on(&saving);
    if (sends)
        frame_write(host_outbox(), FRAME_END, NULL, 0);
    buffer_free(&saving.records);
    buffer_free(&saving.scratch);
    return saving.survey;
}
