/* One sandbox whose walls have been checked, and what can be asked of it. It serves one thread at a time,
 * and its channels any number beside that. */
#pragma once

#include "sandbox/conversation.h"
#include "sandbox/walls.h"

#include <signal.h>

struct sandbox {
    struct conversation conversation;
    const struct profile *profile;
    struct buffer image_name, image_id;
    const struct language *python; /* what its fork servers were started for */
    enum wire_server best_server;
    const char *fork_fault; /* static text: the ending that its forks got wrong, so that it has no server; or NULL */
    bool has_cell_server;
    bool libraries_were_used;      /* by its present session */
    bool was_unloaded;             /* see python_unload */
    const struct language *probed; /* the last that it was searched for */
    bool has_probed;
    bool files_are_coming;
    bool scrubbing;
    char doubt[96]; /* why a scrub failed, in the warden's words */
};

/* The profile must outlive the sandbox. */
int sandbox_start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                  struct sandbox **sandbox, sandpool_error **error);

/* Leaves the walls to the caller to judge. Nothing but our own probes may run in such a sandbox. */
int sandbox_start_for_probes(struct backend *backend, const struct profile *profile, const struct image *image,
                             struct observation *seen, struct sandbox **sandbox, sandpool_error **error);

/* For a link that is at hand, which it takes over, also when it fails. With `seen`, it sets a warden up and leaves the
 * walls to the caller to judge. A stand-in needs neither. */
int sandbox_adopt(struct link *link, const struct profile *profile, const struct image *image, struct observation *seen,
                  struct sandbox **sandbox, sandpool_error **error);

/* Accepts NULL. */
void sandbox_destroy(struct sandbox *sandbox);
DEFINE_RELEASE(struct sandbox, sandbox_destroy)

struct access sandbox_access(struct sandbox *sandbox);
bool sandbox_is_broken(struct sandbox *sandbox);

/* 0 for no limit. */
int64_t sandbox_most_sessions(const struct sandbox *sandbox);

enum sandbox_condition { SANDBOX_FIT, SANDBOX_SCRUBBING, SANDBOX_UNFIT };

/* Neither of these waits. They are for a sandbox that nobody is using. */
void sandbox_begin_scrub(struct sandbox *sandbox);
enum sandbox_condition sandbox_condition(struct sandbox *sandbox);

/* Tells whether it is fit for a new session. */
bool sandbox_await_scrub(struct sandbox *sandbox);

/* Returns once they have gone. */
int sandbox_kill_processes(struct sandbox *sandbox, sandpool_error **error);

/* Destroys one that nobody is using. It has the warden stop the code first, so that the back end need not hurry. */
void sandbox_retire(struct sandbox *sandbox);

/* For the next block. */
int sandbox_put_stdin(struct sandbox *sandbox, const struct buffer *bytes, sandpool_error **error);

/* The same in two halves, between which more may be sent. */
int sandbox_send_stdin(struct sandbox *sandbox, const char *bytes, size_t size, sandpool_error **error);
int sandbox_await_stdin(struct sandbox *sandbox, sandpool_error **error);

/* The lasting interpreter that runs a cell. For any other block, the outcome only tells what is in its place. */
struct interpreter_choice {
    enum wire_cell kind;
    size_t place;
    uint64_t number;    /* that it had after the last block, or 0 for a new one */
    const char *folder; /* where a new one starts; may be NULL */
};

/* See warden/meter.h. Each is 0 for none. */
struct own_limits {
    int64_t cpu_ms, own_ms, output;
};

struct execution {
    const struct texts *command;
    const char *path; /* where in the workspace the source is saved */
    unsigned flags;   /* enum run_flags */
    const char *source;
    const char *cwd;           /* NULL for the workspace */
    struct texts variables[2]; /* the session's and the run's; a fork takes neither these nor a cwd */
    enum wire_server server;
    bool is_last; /* asks for the files ahead, which saves a round trip; sandbox_collect must then follow */
    int64_t timeout_ms;
    struct own_limits limits;
    int cancel_fd;
    struct interpreter_choice interpreter;
    struct buffer *display; /* for a cell */
    struct egress_log log;  /* without its function, no connection gets an answer */
    struct buffer *trouble; /* gets egress_trouble's line; may be NULL */
    sandpool_output_fn *output;
    /* For output that a provider left out. With NULL, none is given from there on. */
    void (*skip)(void *context, sandpool_stream stream, uint64_t size);
    void *context;
};

struct outcome {
    enum ending ending;
    int value;              /* from 0 to 255 */
    bool killed_for_memory; /* any process, while the block ran */
    int64_t cpu_us, peak_bytes;
    uint64_t interpreter;
    int64_t wall_us;
};

/* As a shell would give it. */
static inline int outcome_exit_code(const struct outcome *outcome)
{
    return outcome->ending == ENDING_SIGNALLED ? 128 + outcome->value : outcome->value;
}

/* Whether the kernel ended the block at the sandbox's limit. A shell passes its child's death on as the same number. */
static inline bool outcome_is_out_of_memory(const struct outcome *outcome)
{
    return outcome->killed_for_memory && outcome_exit_code(outcome) == 128 + SIGKILL;
}

/* A cancel is an outcome, not a failure. */
int sandbox_execute(struct sandbox *sandbox, const struct execution *execution, struct outcome *outcome,
                    sandpool_error **error);

/* The same in two halves. Executions with RUN_IS_FOLLOWED may be sent in a row, up to SANDBOX_MOST_AHEAD bytes with
 * their stdin, and are then awaited in order. To cancel one of those costs the sandbox. */
enum { SANDBOX_MOST_AHEAD = 48 << 10 };
int sandbox_send_execution(struct sandbox *sandbox, const struct execution *execution, sandpool_error **error);
int sandbox_await_execution(struct sandbox *sandbox, const struct execution *execution, struct outcome *outcome,
                            sandpool_error **error);

/* For so many that were sent and are no longer wanted. Unless they end at once, the sandbox is broken. */
void sandbox_abandon_executions(struct sandbox *sandbox, size_t count);

/* Runs a short command of our own, which has no source. */
int sandbox_run_command(struct sandbox *sandbox, struct texts command, sandpool_output_fn *output, void *context,
                        struct outcome *outcome, sandpool_error **error);

/* Gives 1 if the image has the first program that this language needs, or 0. No code may have run yet. */
int sandbox_has_language(struct sandbox *sandbox, const struct language *language, sandpool_error **error);

/* Explains ENDING_NOT_STARTED. */
int sandbox_fail_not_started(const struct sandbox *sandbox, const struct language *language, int failure,
                             sandpool_error **error);

/* The same for a language's build, or for its command once that is filled in. */
int sandbox_fail_program(const struct sandbox *sandbox, const struct language *language, const char *program,
                         int failure, sandpool_error **error);

/* Explains the errno of a cwd that cannot be entered. */
int sandbox_fail_folder(const char *cwd, int failure, sandpool_error **error);

/* Takes files one after another. Paths stay inside the workspace, and sizes within what was announced. */
struct file_receiver {
    int (*begin)(void *context, const char *path, uint64_t size, sandpool_error **error);
    int (*write)(void *context, const char *bytes, size_t size, sandpool_error **error);
    int (*end)(void *context, sandpool_error **error);
    void *context;
};

/* Fetches the files that are new or changed since they were last put or collected: at most SANDPOOL_MAX_FILES,
 * and in all no more than the workspace's size. `left_out` counts the rest.
 * It cannot be cancelled, which would cost a session its sandbox. */
int sandbox_collect(struct sandbox *sandbox, const struct file_receiver *receiver, uint64_t *left_out,
                    sandpool_error **error);
