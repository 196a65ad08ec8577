/* A session's lasting Python interpreter, which is one of its own processes: see python/sandpool_interpreter.py. */
#pragma once

#include "warden/children.h"
#include "warden/launch.h"

/* Starts one if there is none, and gives it the cell. The command's last word is the cell's file. The first list of
 * variables is for the interpreter. The second, and `folder` unless it is "", hold for this cell alone. Gives its pid
 * or -errno. */
pid_t interpreter_begin_cell(const struct settings *settings, const struct launch *cell, const char *folder);

/* Readable once the cell has ended; -1 when there is no more to wait for there. */
int interpreter_fd(void);
bool interpreter_cell_ended(int *exit_code);
void interpreter_interrupt(void);

/* Ends all else that runs have started. */
void interpreter_kill_others(void);

/* Sends what the cell showed, as DISPLAY frames. */
void interpreter_send_display(void);

/* Adds the last cell's CPU time, and the interpreter's peak so far. */
void interpreter_add_usage(struct usage *usage);

/* Differs for each one that was started, and is 0 while there is none. */
uint64_t interpreter_number(void);

/* Makes it exit. */
void interpreter_drop(void);
