/* A pod's attach stream, whose output the warden seals: the node logs all of it. */
#pragma once

#include "backend/kubernetes/api.h"
#include "backend/kubernetes/websocket.h"
#include "base/upgrade.h"
#include "wire/seal.h"

/* Start with a zeroed one. */
struct pod_stream {
    struct upgrade upgrade;
    struct websocket websocket;
    struct seal seal;
    size_t in_flight; /* how many of the caller's bytes are in a frame that has not been reported as sent */
    int64_t next_keepalive;
};

int pod_stream_open(struct pod_stream *stream, struct api api, const char *pod, sandpool_error **error);

/* As in link_ops. After a send has given 0, the next must offer the same bytes first. */
ssize_t pod_stream_receive(struct pod_stream *stream, char *bytes, size_t size);
ssize_t pod_stream_send(struct pod_stream *stream, const char *bytes, size_t size);

void pod_stream_close(struct pod_stream *stream);
