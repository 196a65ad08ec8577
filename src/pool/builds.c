#include "pool/builds.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"

enum { MOST_BYTES = 128 << 20, MOST_BUILDS = 1024, KEPT_MS = 10 * 60 * 1000, CANCEL_CHECK_MS = 100 };

void builds_init(struct builds *builds)
{
    *builds = (struct builds){.lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&builds->changed);
}

static void let_go(struct build *build)
{
    if (--build->holds > 0)
        return;
    buffer_free(&build->streams[0]);
    buffer_free(&build->streams[1]);
    buffer_free(&build->files);
    free(build);
}

static struct build **link_of(struct builds *builds, const struct digest *key)
{
    struct build **link = &builds->first;
    while (*link && !text_equal((*link)->key.text, key->text))
        link = &(*link)->next;
    return link;
}

static void unlist(struct build **link)
{
    struct build *build = *link;
    *link = build->next;
    let_go(build);
}

static void trim(struct builds *builds, int64_t oldest)
{
    size_t bytes = 0;
    size_t count = 0;
    for (struct build **link = &builds->first; *link;) {
        const struct build *build = *link;
        bytes += build->is_made ? build->files.size + build->streams[0].size + build->streams[1].size : 0;
        if (build->is_made && (bytes > MOST_BYTES || ++count > MOST_BUILDS || build->used_at < oldest))
            unlist(link);
        else
            link = &(*link)->next;
    }
}

void builds_expire(struct builds *builds)
{
    HOLD(&builds->lock);
    trim(builds, clock_after_ms(-KEPT_MS));
}

void builds_free(struct builds *builds)
{
    trim(builds, INT64_MAX);
    pthread_cond_destroy(&builds->changed);
}

int builds_take(struct builds *builds, const struct digest *key, int cancel_fd, struct build **build,
                sandpool_error **error)
{
    HOLD(&builds->lock);
    struct build **link = NULL;
    while (key && *(link = link_of(builds, key)) && !(*link)->is_made) {
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
        condition_wait(&builds->changed, &builds->lock, clock_after_ms(CANCEL_CHECK_MS));
    }
    struct build *taken = key ? *link : NULL;
    if (taken)
        *link = taken->next;
    else if ((taken = malloc(sizeof *taken)))
        *taken = (struct build){.all = builds, .key = key ? *key : (struct digest){""}, .holds = !!key};
    else
        return fail_memory(error);
    if (key) {
        taken->next = builds->first;
        builds->first = taken;
    }
    taken->holds++;
    taken->used_at = clock_now();
    *build = taken;
    return taken->is_made;
}

void build_finish(struct build *build, bool may_be_shared)
{
    struct builds *builds = build->all;
    HOLD(&builds->lock);
    build->is_made = true;
    struct build **link = link_of(builds, &build->key);
    if (*link == build && !may_be_shared)
        unlist(link);
    trim(builds, INT64_MIN);
    pthread_cond_broadcast(&builds->changed);
}

void build_release(struct build *build)
{
    if (!build)
        return;
    /* Only its maker can hold one that is not made. */
    if (!build->is_made)
        build_finish(build, false);
    HOLD(&build->all->lock);
    let_go(build);
}
