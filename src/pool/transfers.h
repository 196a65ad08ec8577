/* Single files into and out of a sandbox, piece by piece. Paths must stay inside the workspace.
 * Once begun, a transfer must be ended before the sandbox is asked anything else. */
#pragma once

#include "pool/sandbox.h"

void upload_begin(struct sandbox *sandbox, const char *path, bool executable);
int upload_write(struct sandbox *sandbox, const char *bytes, size_t size, sandpool_error **error);

/* Fails with SANDPOOL_E_LIMIT when the file does not fit. An earlier file of that name is then kept. */
int upload_end(struct sandbox *sandbox, const char *path, sandpool_error **error);
void upload_abandon(struct sandbox *sandbox);

struct download {
    struct sandbox *sandbox; /* NULL once it has ended */
    uint64_t size;
    uint64_t left;
    struct frame piece;
};

int download_begin(struct sandbox *sandbox, const char *path, struct download *download, sandpool_error **error);

/* Gives how many bytes it copied, which is 0 at the end. */
ssize_t download_read(struct download *download, char *bytes, size_t size, sandpool_error **error);
void download_end(struct download *download);

/* A file, a link or an empty folder. */
int transfer_delete(struct sandbox *sandbox, const char *path, sandpool_error **error);

struct listed_file {
    const char *path;
    uint64_t size;
    struct timespec modified; /* code can set any; this is held to the years 1 to 9999 */
};

typedef void listed_fn(void *context, const struct listed_file *file);

/* Calls `found` for up to SANDPOOL_MAX_FILES regular files, and counts the rest in `left_out`. */
int transfer_list(struct sandbox *sandbox, listed_fn *found, void *context, uint64_t *left_out, sandpool_error **error);

/* Calls `found` once, or fails with SANDPOOL_E_NOT_FOUND. */
int transfer_describe(struct sandbox *sandbox, const char *path, listed_fn *found, void *context,
                      sandpool_error **error);
