#include "backend/kit.h"

#include "base/embed.h"
#include "base/files.h"
#include "base/id.h"
#include "base/tar.h"
#include "wire/protocol.h"

#include <string.h>

#include "kit.inc" /* from the Makefile: KIT_WARDEN, KIT_PROBE and KIT_HASH */

EMBED(kit_warden, KIT_WARDEN);
EMBED(kit_probe, KIT_PROBE);
EMBED(kit_wait, "src/warden/wait.bash");
EMBED(kit_fork_server, "src/warden/python/sandpool_fork_server.py");
EMBED(kit_inspector, "src/warden/python/sandpool_inspect.py");
EMBED(kit_kernel, "src/warden/python/sandpool_kernel.py");
EMBED(kit_pkg_resources, "src/warden/python/stand_ins/pkg_resources.py");
EMBED(kit_sitecustomize, "src/warden/python/sitecustomize.py");

static const struct tar_member members[] = {
    {.name = ""},
    {"warden", kit_warden, .end = kit_warden_end},
    {"probe", kit_probe, .end = kit_probe_end},
    {"wait.bash", kit_wait, .end = kit_wait_end},
    {.name = "python"},
    {"python/sandpool_fork_server.py", kit_fork_server, .end = kit_fork_server_end},
    {"python/sandpool_inspect.py", kit_inspector, .end = kit_inspector_end},
    {"python/sandpool_kernel.py", kit_kernel, .end = kit_kernel_end},
    {.name = "python/stand_ins"},
    {"python/stand_ins/pkg_resources.py", kit_pkg_resources, .end = kit_pkg_resources_end},
    {"python/sitecustomize.py", kit_sitecustomize, .end = kit_sitecustomize_end},
};

const char *kit_hash(void)
{
    return KIT_HASH;
}

int kit_archive(struct buffer *tar, sandpool_error **error)
{
    /* The files go in a folder of their own and the link to it comes last, so nobody starts half a warden. */
    struct id name = id_random();
    char folder[sizeof name.text + 1];
    snprintf(folder, sizeof folder, "%s/", name.text);
    struct tar_member all[COUNT(members) + 1];
    memcpy(all, members, sizeof members);
    all[COUNT(members)] = (struct tar_member){path_leaf(WIRE_KIT), .link_target = name.text};
    return tar_write(folder, all, COUNT(all), tar) ? 0 : fail_memory(error);
}
