/* Which of the workspace's files the host has not seen as they are now. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Notes that the host knows this file, which is open for reading. */
void changes_remember(const char *path, int fd);

/* The same for every file beneath `root`. */
void changes_remember_all(int root);

/* Sends each new or changed regular file beneath `root`, within the limits, and then COLLECTED. */
void changes_send(int root, uint64_t most_files, uint64_t most_bytes);

void changes_forget(void);
