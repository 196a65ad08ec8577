#include "backend/kit.h"

#include "base/embed.h"
#include "base/files.h"
#include "base/id.h"
#include "wire/protocol.h"

#include <archive.h>
#include <archive_entry.h>

#include "kit.inc" /* from the Makefile: KIT_WARDEN, KIT_PROBE and KIT_HASH */

EMBED(kit_warden, KIT_WARDEN);
EMBED(kit_probe, KIT_PROBE);
EMBED(kit_wait, "src/warden/wait.bash");
EMBED(kit_fork_server, "src/warden/python/sandpool_fork_server.py");
EMBED(kit_inspector, "src/warden/python/sandpool_inspect.py");
EMBED(kit_kernel, "src/warden/python/sandpool_kernel.py");
EMBED(kit_pkg_resources, "src/warden/python/stand_ins/pkg_resources.py");
EMBED(kit_sitecustomize, "src/warden/python/sitecustomize.py");

DEFINE_RELEASE(struct archive, archive_write_free)
DEFINE_RELEASE(struct archive_entry, archive_entry_free)

struct member {
    const char *name;
    unsigned type;
    const char *start, *end;
};

static const struct member members[] = {
    {"", AE_IFDIR, NULL, NULL},
    {"warden", AE_IFREG, kit_warden, kit_warden_end},
    {"probe", AE_IFREG, kit_probe, kit_probe_end},
    {"wait.bash", AE_IFREG, kit_wait, kit_wait_end},
    {"python", AE_IFDIR, NULL, NULL},
    {"python/sandpool_fork_server.py", AE_IFREG, kit_fork_server, kit_fork_server_end},
    {"python/sandpool_inspect.py", AE_IFREG, kit_inspector, kit_inspector_end},
    {"python/sandpool_kernel.py", AE_IFREG, kit_kernel, kit_kernel_end},
    {"python/stand_ins", AE_IFDIR, NULL, NULL},
    {"python/stand_ins/pkg_resources.py", AE_IFREG, kit_pkg_resources, kit_pkg_resources_end},
    {"python/sitecustomize.py", AE_IFREG, kit_sitecustomize, kit_sitecustomize_end},
};

const char *kit_hash(void)
{
    return KIT_HASH;
}

static la_ssize_t append_to_buffer(struct archive *archive, void *tar, const void *bytes, size_t size)
{
    (void)archive;
    buffer_append(tar, bytes, size);
    return (la_ssize_t)size;
}

static bool add_entry(struct archive *archive, const char *path, const struct member *member, const char *link_target)
{
    AUTO(archive_entry_free_p) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return false;
    size_t size = (uintptr_t)member->end - (uintptr_t)member->start;
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, member->type | 0555);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_symlink(entry, link_target);
    return archive_write_header(archive, entry) == ARCHIVE_OK &&
           (size == 0 || archive_write_data(archive, member->start, size) == (la_ssize_t)size);
}

int kit_archive(struct buffer *tar, sandpool_error **error)
{
    AUTO(archive_write_free_p) struct archive *archive = archive_write_new();
    bool good = archive && archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                archive_write_open(archive, tar, NULL, append_to_buffer, NULL) == ARCHIVE_OK;
    /* The files go in a folder of their own and the link to it comes last, so nobody starts half a warden. */
    struct id folder = id_random();
    for (size_t i = 0; good && i < COUNT(members); i++) {
        char path[128];
        snprintf(path, sizeof path, "%s/%s", folder.text, members[i].name);
        good = add_entry(archive, path, &members[i], NULL);
    }
    good = good && add_entry(archive, path_leaf(WIRE_KIT), &(struct member){.type = AE_IFLNK}, folder.text) &&
           archive_write_close(archive) == ARCHIVE_OK;
    return good && !tar->failed ? 0 : fail_memory(error);
}
