/* A session's runs take turns. Nothing else waits for them. */
#pragma once

#include "session/table.h"

/* Start with a zeroed one, which must not move. */
struct session_turn {
    struct session *session; /* held; NULL unless it has the turn */
    struct turn turn;
    int64_t began;    /* set this for a run that counts against the session's budget */
    int64_t deadline; /* when that budget runs out; 0 for never */
};

/* Waits until the earlier runs are done. Cancelling or closing the session writes to the eventfd `run_event`. */
int turn_take(const struct caller *caller, int run_event, struct session_turn *turn, sandpool_error **error);

/* The same for a restart, which cancels the present run and goes before those that wait. */
int turn_seize(const struct caller *caller, struct session_turn *turn, sandpool_error **error);

void turn_end(struct session_turn *turn);

/* Gives whether there was one. */
bool turn_cancel_run(struct session *session);

/* Counts a process as one run of the session's budget. */
int turn_count_process(struct session *session, sandpool_error **error);

/* Notes the code of a run. Gives how many of the session's recent runs, this one included, had the same. */
int64_t turn_count_repeats(struct session_turn *turn, uint64_t fingerprint);
