/* Among several daemons, a session's id starts with a mark of the one that holds it. The other 96 bits are its key. */
#include "base/digest.h"
#include "base/text.h"
#include "pool/pool.h"
#include "pool/state.h"

enum { MARK_LENGTH = 8 };

static bool has_mark(const char *id, const char *name)
{
    return strncmp(id, digest_of(name, strlen(name)).text, MARK_LENGTH) == 0;
}

struct id pool_new_session_id(const sandpool_pool *pool)
{
    const char *name = pool->backend->own_name;
    struct id id = id_random();
    if (name)
        memcpy(id.text, digest_of(name, strlen(name)).text, MARK_LENGTH);
    return id;
}

const char *pool_name(const sandpool_pool *pool)
{
    return pool->backend->own_name ? pool->backend->own_name : pool->instance;
}

bool pool_has_peers(sandpool_pool *pool)
{
    return pool->backend->own_name;
}

int pool_list_peers(sandpool_pool *pool, struct buffer *peers, sandpool_error **error)
{
    return pool_has_peers(pool) ? pool->backend->ops->list_peers(pool->backend, false, peers, error) : 0;
}

bool pool_is_self(sandpool_pool *pool, const struct peer *peer)
{
    return text_equal(peer->name, pool->backend->own_name);
}

int pool_find_session_home(sandpool_pool *pool, const char *id, struct peer *home, sandpool_error **error)
{
    struct backend *backend = pool->backend;
    if (!backend->own_name || strlen(id) != sizeof(struct id) - 1 || has_mark(id, backend->own_name))
        return 0;
    /* The home may be newer than the list. */
    for (int fresh = 0; fresh < 2; fresh++) {
        AUTO(buffer_free) struct buffer peers = {0};
        TRY(backend->ops->list_peers(backend, fresh, &peers, error));
        for (size_t i = 0; i < BUFFER_COUNT(&peers, struct peer); i++) {
            *home = BUFFER_ITEMS(&peers, struct peer)[i];
            if (has_mark(id, home->name))
                return 1;
        }
    }
    return 0;
}
