/* The other daemons' pods. Threads may share one. Start with {.lock = PTHREAD_MUTEX_INITIALIZER}. */
#pragma once

#include "backend/kubernetes/api.h"

struct peer_cache {
    pthread_mutex_t lock;
    struct buffer peers; /* of struct peer */
    int64_t asked_at;    /* when the last list was asked for; 0 for never */
    sandpool_error *failure;
};

/* As list_peers. */
int peers_list(struct peer_cache *cache, struct cluster *cluster, const char *selector, bool fresh,
               struct buffer *peers, sandpool_error **error);
void peers_free(struct peer_cache *cache);
