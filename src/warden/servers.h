/* The Python fork servers. Each keeps one fork waiting, so that no block waits for a fork.
 *
 * A fork's job is one letter: "." for a block or a lasting interpreter, "b" for a block that buffers its stdout, "d"
 * for one that also has a deep stack, "i" for the inspector, and "s" for the cell server. With it come three streams,
 * perhaps a socket for descriptor 3, and perhaps a folder to start in. */
#pragma once

#include "warden/children.h"
#include "warden/settings.h"

#include <stdbool.h>
#include <sys/types.h>

/* Until the server turns non-dumpable, a session's process could write its memory. So one that starts during a session
 * must serve neither policy nor any later session.
 * `preload` names modules, with spaces between. WIRE_NO_SERVER ends those that have started. Gives 0 or -errno. */
int servers_start(const struct settings *settings, enum wire_server kind, char **command, const char *preload);

/* Ends this one and those after it. */
void servers_end_from(enum wire_server kind);

/* As launch, from that server or a plainer one. Gives 0 if none can. `flags` are run_flags. With RUN_INSPECT, the fork
 * runs the inspector in place of a block, and never turns dumpable. `share_kib` gets how much of its memory is the
 * server's preloaded libraries. */
pid_t servers_launch(enum wire_server kind, const int streams[3], uint64_t flags, uint64_t *share_kib);

/* The same from the cell server, with all five descriptors. */
pid_t servers_launch_interpreter(const int descriptors[5]);

/* Whether no process is left but the servers, their waiting forks and this one. */
bool servers_are_alone(pid_t besides);

/* As children_kill_unprotected, which spares the servers and their waiting forks. */
void servers_kill_others(enum kill_scope scope);

/* Whether every server that started still works. */
bool servers_all_well(void);
