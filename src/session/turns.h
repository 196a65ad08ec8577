/* A session's runs take turns, with each other and with its checkpoints. Nothing else waits for them. */
#pragma once

#include "session/table.h"

/* Start with a zeroed one, which must not move. */
struct session_turn {
    struct session *session; /* held; NULL unless it has the turn */
    struct turn turn;
    int64_t began;    /* set this for a run that counts against the session's budget */
    int64_t deadline; /* when that budget runs out; 0 for never */
};

/* Waits until the earlier turns are done. Gives 1, or 0 if the session has meanwhile left for the store. Closing the
 * session writes to the eventfd `run_event`, and so does a cancel of a run. Upkeep gets one of its own. */
int turn_wait(struct session *session, struct turn wanted, struct session_turn *turn, sandpool_error **error);

static inline int turn_wait_for_upkeep(struct session *session, enum turn_kind kind, int cancel_fd,
                                       struct session_turn *turn, sandpool_error **error)
{
    return turn_wait(session, (struct turn){NULL, kind, -1, cancel_fd}, turn, error);
}

void turn_end(struct session_turn *turn);

/* Gives whether there was one. */
bool turn_cancel_run(struct session *session);

/* Counts a process as one run of the session's budget. */
int turn_count_process(struct session *session, sandpool_error **error);

/* Notes the code of a run. Gives how many of the session's recent runs, this one included, had the same. */
int64_t turn_count_repeats(struct session_turn *turn, uint64_t fingerprint);
