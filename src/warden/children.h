/* PID 1's duties: reaping, ending every process, and swallowing what background processes write. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Gives 0 or -errno. */
int children_open(void);

/* Readable when children_tend has work. */
int children_fd(void);
void children_tend(void);

/* Keeps this child's wait status, for children_ended, in place of the one followed before. */
void children_follow(pid_t pid);
bool children_ended(int *status);

struct usage {
    uint64_t cpu_us;
    uint64_t peak_kib; /* of the largest process */
};

/* Of the processes that have ended since children_follow, but for protected ones. */
struct usage children_usage(void);

/* Takes over a pipe, and reads it until its last writer has gone, so that writers neither block nor die. */
void children_discard(int pipe);

enum { CHILDREN_MAX_PROTECTED = 8 };

/* A child is protected until it is reaped, so a later process with its number is not. */
void children_protect(pid_t pid);
bool children_unprotect(pid_t pid); /* tells whether it was */
bool children_is_protected(pid_t pid);
pid_t children_protected(size_t index); /* 0 for an empty place */

bool children_only_protected(pid_t besides);
/* Returns when only protected processes are left. If one may not be killed, it ends the sandbox. */
void children_kill_unprotected(void);
