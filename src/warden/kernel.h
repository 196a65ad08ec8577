/* A session's lasting Python interpreter, which is one of its own processes: see python/sandpool_kernel.py. */
#pragma once

#include "warden/children.h"
#include "warden/launch.h"

/* Starts one if there is none, and gives it the cell. The command's last word is the cell's file. Gives its pid or
 * -errno. */
pid_t kernel_begin_cell(const struct settings *settings, char **command, const struct streams *streams);

/* Readable once the cell has ended; -1 when there is no more to wait for there. */
int kernel_fd(void);
bool kernel_cell_ended(int *exit_code);
void kernel_interrupt(void);

/* Ends the session's other processes, as any timeout does. */
void kernel_kill_others(void);

/* Sends what the cell showed, as DISPLAY frames. */
void kernel_send_display(void);

/* Adds the last cell's CPU time, and the interpreter's peak so far. */
void kernel_add_usage(struct usage *usage);

/* Differs for each one that was started, and is 0 while there is none. */
uint64_t kernel_number(void);

/* Makes it exit. */
void kernel_drop(void);
