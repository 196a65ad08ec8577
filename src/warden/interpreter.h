/* A session's lasting interpreters, which are its own processes. Each has a place, from 0 to WIRE_INTERPRETERS.
 *
 * An interpreter gets an order for each cell on its descriptor 3. That is a list of texts, each ended by a NUL: the
 * cell's file, a folder or "", options, any variables, and an empty one. It answers with one byte, the exit code.
 * Python takes new streams, a display and the open file with each order. The others keep theirs, with the display as
 * descriptor 4.
 *
 * An interrupt sets the display's mode to 0 and then sends SIGINT. An interpreter ignores that signal between cells, so
 * it looks at the mode once it is ready for the signal, and does not begin a cell that is marked. */
#pragma once

#include "warden/channels.h"
#include "warden/children.h"
#include "warden/launch.h"

struct cell {
    size_t place;
    uint64_t number; /* of the interpreter that the host expects there; any other is ended first */
    enum wire_cell kind;
    const char *option; /* "data", "save", "leave", "load", "salvage" or "" */
    enum wire_server server;
    int start_folder;    /* for a new interpreter; -1 for the workspace */
    char **command;      /* its last word is the cell's file */
    const char *folder;  /* for this cell alone; "" for none */
    char **variables[2]; /* for a new interpreter, and for this cell alone */
    int source;          /* of a Python cell */
};

/* Starts an interpreter if there is none, and gives it the cell. Takes `input` over, as streams_open does. Gives its
 * pid or -errno. The next five functions are about this cell. */
pid_t interpreter_begin_cell(const struct settings *settings, const struct cell *cell, int input, int outputs[2]);

/* Readable once the cell has ended; -1 when there is no more to wait for there. */
int interpreter_fd(void);
bool interpreter_cell_ended(int *exit_code);
void interpreter_interrupt(void);

/* Sends what the cell showed, as DISPLAY frames. */
void interpreter_send_display(void);

/* Adds the last cell's CPU time, and the interpreter's peak so far. */
void interpreter_add_usage(struct usage *usage);

/* Differs for each one that was started, and is 0 while the place has none. */
uint64_t interpreter_number(size_t place);

void interpreter_end(size_t place);

/* Ends all else that runs have started. */
void interpreters_kill_others(void);

bool interpreters_are_running(void);
bool interpreters_include(pid_t pid);

extern const struct channel_kind end_interpreter_channel;
