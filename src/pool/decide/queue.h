/* Who gets which sandbox. Callers are served in the order in which they came. */
#pragma once

#include "pool/decide/roster.h"

/* Its place goes by its `since`. */
void queue_join(struct roster *roster, struct waiter *waiter);
/* Does nothing if it has left already. */
void queue_leave(struct roster *roster, struct waiter *waiter);

/* After any change, and as time passes: serves waiters, and orders the starts that are missing. */
void queue_balance(struct roster *roster, int64_t now);

/* Gives each of the group's waiters a copy of `cause`. */
void queue_refuse(struct roster *roster, const struct group *group, const sandpool_error *cause);

/* The outcomes of a start. A failure frees the slot and takes `cause`. It refuses the group's waiters only if no other
 * sandbox is left for them to wait for. */
void queue_note_start(struct slot *slot, int64_t now);
void queue_note_failed_start(struct roster *roster, struct slot *slot, sandpool_error *cause, int64_t now);

/* At the end of a lease: leaves the slot idle, for the caller to begin its scrub, or else retiring.
 * `most_sessions` is 0 for no limit. */
void queue_take_back(struct roster *roster, struct slot *slot, bool is_broken, int64_t most_sessions, int64_t now);
