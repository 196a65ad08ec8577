/* The other daemons' pods. Threads may share one. Start with zeros, and both mutexes initialised. */
#pragma once

#include "backend/kubernetes/api.h"

struct peer_cache {
    pthread_mutex_t lock;
    struct buffer peers; /* of struct peer */
    int64_t listed_at;   /* when that list was asked for, or 0; changes under both locks */

    pthread_mutex_t fetching; /* taken first, and guards the rest */
    int64_t tried_at;         /* when the last request ended */
    sandpool_error *failure;
};

/* As list_peers. */
int peers_list(struct peer_cache *cache, struct cluster *cluster, const char *selector, bool fresh,
               struct buffer *peers, sandpool_error **error);
void peers_free(struct peer_cache *cache);
