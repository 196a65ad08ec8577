/* Taking a session's files and variables out of a sandbox, and putting them into another. The host never reads them. */
#pragma once

#include "base/bytes.h"
#include "sandbox/sandbox.h"

/* Stops the session's processes, or lets them go on. */
int sandbox_pause(struct sandbox *sandbox, bool pauses, sandpool_error **error);

struct sandbox_survey {
    uint64_t fingerprint; /* of the files; the same in any sandbox */
    int64_t left_out;     /* files and folders */
    int64_t processes;    /* other than lasting interpreters */
};

/* With a sink, which may be NULL, the files go there too. A failure of the sink leaves the sandbox usable. */
int sandbox_save_files(struct sandbox *sandbox, const struct byte_sink *sink, struct sandbox_survey *survey,
                       sandpool_error **error);

/* Ends every process, and replaces every file. Fails with SANDPOOL_E_INVALID for what the warden refuses. */
int sandbox_restore_files(struct sandbox *sandbox, struct byte_source source, sandpool_error **error);

struct variables_order {
    const struct language *python;
    struct interpreter_choice interpreter; /* a load sets its number */
    struct texts environment;              /* the session's */
    int cancel_fd;
    uint64_t *room;          /* for a save: the bytes that it may take, which it counts down */
    struct buffer *left_out; /* gets names, each ended by a NUL unless the sandbox lies */
};

/* These run the session's code, under limits.timeout. They give 1, or 0 if the interpreter failed. A save gives this if
 * threads may change the variables later. Unless it `is_last`, it works in a fork, which spares the interpreter if
 * memory runs out, but needs more of it. */
enum { SAVED_BESIDE_THREADS = 2 };
int sandbox_save_variables(struct sandbox *sandbox, struct variables_order *order, bool is_last, struct byte_sink sink,
                           sandpool_error **error);
int sandbox_load_variables(struct sandbox *sandbox, struct variables_order *order, bool salvages,
                           struct byte_source source, sandpool_error **error);

/* The most that the files of a checkpoint may take, and the most for its variables. */
uint64_t profile_most_file_bytes(const struct profile *profile);
uint64_t profile_most_variable_bytes(const struct profile *profile);
