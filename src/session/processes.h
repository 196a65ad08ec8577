/* A session's processes. src/run judges and records one before it comes here. The public functions of the same names
 * say what these do. */
#pragma once

#include "session/caller.h"

#include <sandpool/session.h>

struct session;

struct process_order {
    const char *record_id;    /* of its start in the audit log */
    const char *line;         /* the command, as a shell would take it */
    const struct texts *argv; /* NULL for a shell line */
    const char *cwd;          /* "" for the workspace */
    const struct texts *variables;
    int64_t timeout_ms;
    unsigned rows, columns; /* 0 for no terminal */
    bool has_stdin;
    bool is_ungrouped; /* see START_UNGROUPED */
    const char *note;  /* a front's own, for process_note; may be NULL */
};

/* For what one of the functions here has told of. Gives "" for none. */
const char *process_note(const sandpool_process *process);

/* Gives the number that the next process will have, which its record needs. */
int process_reserve(struct session *session, uint64_t *number, sandpool_error **error);

/* `stream` may be NULL. */
int session_start_process(struct session *session, uint64_t number, const struct process_order *order,
                          sandpool_process_fn *started, void *context, sandpool_channel **stream,
                          sandpool_error **error);

/* As python_inspect, beside whatever run has the session's turn. */
int process_inspect_python(struct session *session, const struct language *python, const char *question, int cancel_fd,
                           struct buffer *report, sandpool_error **error);

int process_list(const struct caller *caller, sandpool_process_fn *tell, void *context, sandpool_error **error);

/* Without `wants_output`, the stream is only for input, and ends once that has been written. */
int process_attach(const struct caller *caller, uint64_t number, uint64_t position, bool wants_output,
                   sandpool_channel **stream, sandpool_error **error);

int process_wait(const struct caller *caller, uint64_t number, int64_t deadline, sandpool_process_fn *tell,
                 void *context, sandpool_error **error);
int process_signal(const struct caller *caller, uint64_t number, int64_t signal, sandpool_error **error);
int process_resize(const struct caller *caller, uint64_t number, int64_t rows, int64_t columns, sandpool_error **error);
int process_terminate(const struct caller *caller, uint64_t number, sandpool_error **error);

int process_check_size(int64_t rows, int64_t columns, sandpool_error **error);
