/* A request as the run path reads it. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/watch.h"
#include "config/config.h"
#include "session/keyed_state.h"

#include <stdint.h>

struct given_block {
    const char *language;
    const char *code;
};

struct given_file {
    const char *name;
    const char *host_path; /* NULL when the bytes are here */
    const char *bytes;
    uint64_t size;
    bool executable;
};

struct sandpool_request {
    struct arena arena;
    bool has_markdown, has_stdin;
    struct buffer markdown;
    struct buffer blocks; /* of struct given_block */
    size_t code_size;
    struct buffer files; /* of struct given_file */
    struct buffer stdin_bytes;
    int64_t timeout_ms;     /* 0 for the profile's */
    int64_t cpu_ms, memory; /* the same */
    bool is_buffered;
    bool is_lenient; /* limits above the profile's are lowered to those, and a file's name may be absolute */
    bool is_graded;  /* its blocks are whole programs, in a language that the caller has named */
    const char *profile;
    const char *session;
    const char *default_language;
    const char *agent;
    const char *output_folder;
    const char *cwd;         /* NULL for the workspace */
    struct buffer variables; /* of const char *, each NAME=value */
    size_t variable_bytes;

    /* For a process. */
    struct texts argv;
    const char *shell_line;
    unsigned rows, columns; /* 0 for no terminal */
    bool has_open_stdin;
    bool is_ungrouped; /* these two as in struct process_order */
    const char *note;

    /* For a session that is opened with it. */
    const char *session_name;
    int64_t session_idle_ms;
    bool durable;
    bool found_no_room;       /* set by a front that has turned that failure into an answer */
    const char *snapshot;     /* that it starts from; NULL for none */
    struct keyed_rules rules; /* with the note as its description, for a keyed one */
    struct buffer labels;     /* as the variables */

    const char *context; /* NULL for none */
    bool wants_data;     /* see RUN_WANTS_DATA */
    bool keep_files;
    bool check_only;
    bool stateful;               /* as if its session were */
    const struct tenant *tenant; /* NULL for the owner */
    sandpool_output_fn *output;
    void *output_context;
    void (*started)(void *output_context); /* once nothing can keep it from giving a result */
    int cancel_event;
    struct watch watch;
};

DEFINE_RELEASE(sandpool_request, sandpool_request_free)

static inline struct texts request_variables(const sandpool_request *request)
{
    return (struct texts){BUFFER_ITEMS(&request->variables, const char *),
                          BUFFER_COUNT(&request->variables, const char *)};
}

/* Also cancels it when `fd` has one of these epoll events. */
int request_cancel_on(sandpool_request *request, int fd, uint32_t events, sandpool_error **error);

/* `what` names it in the message. */
int seconds_to_ms(double seconds, const char *what, int64_t *milliseconds, sandpool_error **error);

int request_add_file(sandpool_request *request, struct given_file file, sandpool_error **error);
