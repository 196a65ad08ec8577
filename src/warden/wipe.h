/* Emptying a writable mount, once no process of the session is left. */
#pragma once

/* Removes all that it holds, however deep or unreadable, and what its root has gained: extended attributes, ACLs and
 * inode flags. The root gets `mode` and the present time. Gives 0 or -errno. */
int wipe_mount(const char *path, unsigned mode);
