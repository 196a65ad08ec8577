/* PID 1's duties: reaping processes, and ending them. */
#pragma once

#include "base/buffer.h"
#include "wire/protocol.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Gives 0 or -errno. A warden that shares its host sees and signals only its own descendants. */
int children_open(bool shares_host);

/* To every process but the warden. Gives whether there was any. */
bool children_signal_all(int signal);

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

enum { CHILDREN_MAX_PROTECTED = 8 + WIRE_INTERPRETERS };

/* A child is protected until it is reaped, so a later process with its number is not. */
void children_protect(pid_t pid);
bool children_unprotect(pid_t pid); /* tells whether it was */
bool children_is_protected(pid_t pid);
pid_t children_protected(size_t index); /* 0 for an empty place */

bool children_only_protected(pid_t besides);

struct child {
    pid_t pid;
    bool is_stopped, is_supervisor;
};

/* Appends one for each living process that is not protected, by number. */
void children_list(struct buffer *children);

/* See supervisor.h. The pid that `place` holds is set to 0 when it has been reaped. */
bool children_may_add_supervisor(void);
void children_add_supervisor(pid_t *place);

/* The supervisor that this process is or descends from, or 0. */
pid_t children_supervisor_of(pid_t pid);

/* Whether a process under any supervisor has this descriptor target, such as "socket:[123]". */
bool children_supervised_hold(const char *target);

/* For all that descends from the supervisor, and not for that itself. */
void children_signal_tree(pid_t supervisor, int signal);

enum kill_scope { KILL_ALL, KILL_WHAT_RUNS_STARTED };

/* These return when the processes have gone. If one may not be killed, they end the sandbox. */
void children_kill_unprotected(enum kill_scope scope);
void children_kill_tree(const pid_t *supervisor);
