/* A request as the run path reads it. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/watch.h"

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
    bool has_markdown;
    struct buffer markdown;
    struct buffer blocks; /* of struct given_block */
    size_t code_size;
    struct buffer files; /* of struct given_file */
    bool has_stdin;
    struct buffer stdin_bytes;
    int64_t timeout_ms; /* 0 for the profile's */
    const char *profile;
    const char *session;
    const char *default_language;
    const char *agent;
    const char *output_folder;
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

/* Also cancels it when `fd` has one of these epoll events. */
int request_cancel_on(sandpool_request *request, int fd, uint32_t events, sandpool_error **error);

int request_add_file(sandpool_request *request, struct given_file file, sandpool_error **error);
