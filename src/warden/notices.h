/* What inotify says was written in the workspace, which spares a large one the walk. It is only ever a shortcut. */
#pragma once

#include "base/buffer.h"

/* Before a walk: forgets the folders and what has happened in them. */
void notices_restart(void);
/* During that walk, for each folder before its contents. The path is from the workspace, which is the current folder.
 */
void notices_watch(const char *path);
void notices_stop(void);

/* After the warden has removed a block's source, which the host never knew as a file. */
void notices_expect_removal(void);

/* Appends the files that were made or written since the last call or restart, each once and ended by a NUL.
 * Gives false unless nothing else has happened, and so whenever the watches are off or incomplete. */
bool notices_take(struct buffer *paths);
