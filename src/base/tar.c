#include "base/tar.h"

#include "base/cleanup.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdint.h>

DEFINE_RELEASE(struct archive, archive_write_free)
DEFINE_RELEASE(struct archive_entry, archive_entry_free)

static la_ssize_t append_to_buffer(struct archive *archive, void *tar, const void *bytes, size_t size)
{
    (void)archive;
    buffer_append(tar, bytes, size);
    return (la_ssize_t)size;
}

static bool add_member(struct archive *archive, const char *folder, const struct tar_member *member)
{
    AUTO(archive_entry_free_p) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return false;
    char path[128];
    snprintf(path, sizeof path, "%s%s", member->link_target ? "" : folder, member->name);
    size_t size = (uintptr_t)member->end - (uintptr_t)member->start;
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, (member->link_target ? AE_IFLNK : member->start ? AE_IFREG : AE_IFDIR) | 0555);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_symlink(entry, member->link_target);
    return archive_write_header(archive, entry) == ARCHIVE_OK &&
           (size == 0 || archive_write_data(archive, member->start, size) == (la_ssize_t)size);
}

bool tar_write(const char *folder, const struct tar_member *members, size_t count, struct buffer *tar)
{
    AUTO(archive_write_free_p) struct archive *archive = archive_write_new();
    bool good = archive && archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                archive_write_open(archive, tar, NULL, append_to_buffer, NULL) == ARCHIVE_OK;
    for (size_t i = 0; good && i < count; i++)
        good = add_member(archive, folder, &members[i]);
    return good && archive_write_close(archive) == ARCHIVE_OK && !tar->failed;
}
