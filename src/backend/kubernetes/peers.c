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
    TRY(pod_list((struct api){cluster, -1}, selector, &reply, error));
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

int peers_list(struct peer_cache *cache, struct cluster *cluster, const char *selector, bool fresh,
               struct buffer *peers, sandpool_error **error)
{
    int64_t oldest = clock_after_ms(fresh ? 0 : -KEPT_MS);
    HOLD(&cache->lock);
    if (cache->asked_at == 0 || cache->asked_at < oldest) {
        poll(NULL, 0, clock_ms_until(cache->asked_at + LEAST_GAP_MS * 1000));
        peers_free(cache);
        cache->asked_at = clock_now();
        /* Those who waited meanwhile share a failure, and do not each wait for their own. */
        if (fetch(cluster, selector, &cache->peers, &cache->failure) < 0)
            cache->asked_at = clock_now();
    }
    if (cache->failure)
        return fail(error, SANDPOOL_E_ENGINE, "cannot find the other daemons: %s",
                    sandpool_error_message(cache->failure));
    buffer_append(peers, cache->peers.data, cache->peers.size);
    return peers->failed ? fail_memory(error) : 0;
}

void peers_free(struct peer_cache *cache)
{
    buffer_free(&cache->peers);
    sandpool_error_free(TAKE(cache->failure));
}
