/* Calls to the API server, which threads may make at once. */
#pragma once

#include "backend/kubernetes/access.h"

struct cluster {
    struct access access;
    const char *namespace;
};

/* A cluster as one operation sees it. */
struct api {
    struct cluster *cluster;
    int cancel_fd;
};

/* Fails only when there is no reply. The path is one under the namespace's pods, such as "/NAME" or "?watch=1". */
__attribute__((format(printf, 5, 6))) int pods_call(struct api api, struct http_request request,
                                                    struct http_reply *reply, sandpool_error **error, const char *path,
                                                    ...);

/* Gives 0 for a 2xx status. Otherwise fails with "Kubernetes could not ACTION: " and its own words. */
int cluster_check(struct api api, const struct http_reply *reply, const char *action, sandpool_error **error);

/* Appends the server's version. */
int cluster_version(struct api api, struct buffer *version, sandpool_error **error);

/* A connection on which the caller speaks HTTP itself. `request` gets the first lines of a GET for the path, which is
 * as above. */
int pods_connect(struct api api, const char *path, CURL **connection, struct buffer *request, sandpool_error **error);

/* Appends the address of this host from which it reaches the server. */
int cluster_own_address(struct api api, struct buffer *address, sandpool_error **error);
