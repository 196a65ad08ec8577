/* PEM text as a file in memory, since some of libcurl's TLS libraries read only files. */
#pragma once

#include "base/error.h"

/* Start with a zeroed one. */
struct pem_file {
    int fd;
    char path[32]; /* empty for none */
};

int pem_file_make(struct pem_file *file, const char *text, size_t size, sandpool_error **error);
void pem_file_free(struct pem_file *file);
