#include "backend/kubernetes/peers.h"

#include "backend/kubernetes/pod.h"
#include "backend/kubernetes/status.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"

#include <poll.h>

/* Short, since a caller's token goes to these addresses, and one that is given up may pass to another pod. */
enum { KEPT_MS = 2000 };

/* Anyone with a token can ask for a fresh list, by making up a session's id. */
enum { LEAST_GAP_MS = 100 };

static int fetch(struct cluster *cluster, const char *selector, struct buffer *peers, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    /* From the server's cache, which spares etcd a read of every sandbox. */
    TRY(pod_list((struct api){cluster, -1}, selector, "resourceVersion=0", &reply, error));
    json_object *pod = NULL;
    for (size_t i = 0; (pod = json_member_item(reply.json, "items", i)); i++) {
        json_object *status = json_member(pod, "status", json_type_object);
        struct peer peer = {.is_ready = status_is_ready(pod)};
        struct in6_addr address;
        snprintf(peer.name, sizeof peer.name, "%s",
                 json_member_text(json_member(pod, "metadata", json_type_object), "name"));
        snprintf(peer.host, sizeof peer.host, "%s", json_member_text(status, "podIP"));
        if (text_equal(json_member_text(status, "phase"), "Running") && address_parse(peer.host, &address))
            buffer_append(peers, &peer, sizeof peer);
    }
    return peers->failed ? fail_memory(error) : 0;
}

static bool copy_if_newer(struct peer_cache *cache, int64_t oldest, struct buffer *peers)
{
    HOLD(&cache->lock);
    bool is_newer = cache->listed_at && cache->listed_at >= oldest;
    if (is_newer)
        buffer_append(peers, cache->peers.data, cache->peers.size);
    return is_newer;
}

static void refresh(struct peer_cache *cache, struct cluster *cluster, const char *selector)
{
    AUTO(buffer_free) struct buffer peers = {0};
    poll(NULL, 0, clock_ms_until(cache->tried_at + LEAST_GAP_MS * 1000));
    int64_t asked_at = clock_now();
    sandpool_error_free(TAKE(cache->failure));
    int fetched = fetch(cluster, selector, &peers, &cache->failure);
    cache->tried_at = clock_now();
    if (fetched < 0)
        return;
    HOLD(&cache->lock);
    const struct buffer old = cache->peers;
    cache->peers = peers;
    cache->listed_at = asked_at;
    peers = old;
}

int peers_list(struct peer_cache *cache, struct cluster *cluster, const char *selector, bool fresh,
               struct buffer *peers, sandpool_error **error)
{
    int64_t began = clock_now();
    int64_t oldest = fresh ? began : began - KEPT_MS * 1000;
    while (!copy_if_newer(cache, oldest, peers)) {
        HOLD(&cache->fetching);
        /* Those who waited meanwhile share a failure, and do not each wait for their own. */
        if (cache->failure && cache->tried_at >= began)
            return fail(error, SANDPOOL_E_ENGINE, "cannot find the other daemons: %s",
                        sandpool_error_message(cache->failure));
        if (cache->listed_at == 0 || cache->listed_at < oldest)
            refresh(cache, cluster, selector);
    }
    return peers->failed ? fail_memory(error) : 0;
}

void peers_free(struct peer_cache *cache)
{
    buffer_free(&cache->peers);
    sandpool_error_free(TAKE(cache->failure));
}
