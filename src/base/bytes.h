/* The two ends of a long run of bytes that nobody holds whole. */
#pragma once

#include <sandpool/error.h>
#include <sys/types.h>

struct byte_sink {
    int (*write)(void *context, const void *bytes, size_t size, sandpool_error **error);
    void *context;
};

struct byte_source {
    /* Gives the next bytes, which last until its next call, and how many they are: 0 at the end. */
    ssize_t (*read)(void *context, const void **bytes, sandpool_error **error);
    void *context;
};

/* Those functions for a descriptor. The first one's context points to that. */
int write_to_fd(void *fd, const void *bytes, size_t size, sandpool_error **error);

struct fd_source {
    int fd;
    char piece[32 << 10];
};

ssize_t read_from_fd(void *source, const void **bytes, sandpool_error **error);
