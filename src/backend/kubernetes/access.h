/* Where the API server is, and how to be known to it. Threads may share one. */
#pragma once

#include "base/http.h"
#include "base/pem.h"
#include "config/kubeconfig.h"

#include <pthread.h>

struct access {
    struct kubeconfig said;    /* by a kubeconfig, or as if by one for a service account */
    const char *own_namespace; /* of this process's pod; NULL with a kubeconfig */
    struct pem_file authority, certificate, key;

    pthread_mutex_t lock; /* for what a plugin gave */
    struct buffer token;
    time_t token_expires; /* 0 for never */
};

/* `kubeconfig` may be NULL. Call access_close even after a failure. */
int access_open(struct access *access, const char *kubeconfig, sandpool_error **error);
void access_close(struct access *access);

/* A handle for this path of the server. `header` gets the Authorization line, where there is a token. */
int access_handle(struct access *access, const char *path, int cancel_fd, CURL **curl, struct buffer *header,
                  sandpool_error **error);

/* After a 401: a plugin is asked again. */
void access_forget_token(struct access *access);
