#include "pool/rotation.h"

#include "base/clock.h"
#include "base/text.h"
#include "pool/decide/generations.h"
#include "pool/decide/queue.h"
#include "pool/pool.h"
#include "pool/slots.h"
#include "pool/trips.h"
#include "pool/vetting.h"
#include "pool/workers.h"
#include "sandbox/python.h"

/* The first sandbox of a new generation. */
struct candidate {
    const sandpool_config *config;
    const struct profile *profile;
    const char *reason; /* for the audit log */
    const struct tenant *caller;
    bool insisted; /* it is checked even if the profile is not in use */
    struct image image;
    struct sandbox *sandbox; /* NULL for a profile that is not in use */
    struct slot *slot;
};

static void candidate_free(struct candidate *candidate)
{
    image_free(&candidate->image);
    sandbox_destroy(TAKE(candidate->sandbox));
    free(TAKE(candidate->slot));
}

static bool is_serving(sandpool_pool *pool, const struct candidate *candidate)
{
    HOLD(&pool->lock);
    const struct group *group = group_named(&pool->roster, candidate->profile->name);
    return group && text_equal(buffer_text(&group->image.id), buffer_text(&candidate->image.id));
}

/* The scan comes first, so that nothing from an image that fails it is started. */
static int try_image(sandpool_pool *pool, struct candidate *candidate, enum pull_rule rule, sandpool_error **error)
{
    const struct profile *profile = candidate->profile;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    TRY(pool->backend->ops->find_image(pool->backend, profile, rule, &pool->watch, &candidate->image, error));
    if (vetting_scan(pool, profile, &candidate->image, &cause) < 0 && !is_serving(pool, candidate))
        return fail_with(error, &cause);
    /* To refuse would keep the same image, with older sandboxes and perhaps an older config. */
    if (cause)
        watch_report(&pool->watch, "profile '%s' goes on with the image in use, though %s", profile->name,
                     sandpool_error_message(cause));
    return warm_sandbox_start(pool, candidate->config, profile, &candidate->image, &candidate->sandbox, error);
}

static int prepare(sandpool_pool *pool, struct candidate *candidate, bool pull, sandpool_error **error)
{
    const struct profile *profile = candidate->profile;
    if (profile->offload.provider)
        return 0;
    pthread_mutex_lock(&pool->lock);
    const struct group *group = group_named(&pool->roster, profile->name);
    bool in_use = profile->pool.min > 0 || (group && group->image.id.size > 0);
    bool needs_python = group && group->python_starts && group->profile == profile;
    pthread_mutex_unlock(&pool->lock);
    enum pull_rule rule = pull ? PULL_ALWAYS : candidate->config->engine.pull;
    /* A pull is the only way in which an unused profile's own image is ever brought up to date. */
    if (!in_use && !candidate->insisted && !(pull && profile->image && !profile_is_polyglot(profile)))
        return 0;
    if (!(candidate->slot = calloc(1, sizeof *candidate->slot)))
        return fail_memory(error);

    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (try_image(pool, candidate, rule, &cause) == 0 && needs_python && !python_has_started(candidate->sandbox))
        error_set(&cause, SANDPOOL_E_SANDBOX, "Python does not start in the new %s, as it did in the old",
                  buffer_text(&candidate->image.name));
    if (cause)
        return fail(error, sandpool_error_code(cause), "profile '%s' keeps its old sandboxes: %s", profile->name,
                    sandpool_error_message(cause));
    return 0;
}

static void adopt(sandpool_pool *pool, struct candidate *candidate)
{
    struct group *group = group_named(&pool->roster, candidate->profile->name);
    if (!group && !(group = group_add(&pool->roster, candidate->profile, clock_now())))
        return;
    generation_begin(&pool->roster, group, clock_now());
    config_move_hold(&group->config, candidate->config);
    group->profile = candidate->profile;
    group->removed = false;
    image_copy(&candidate->image, &group->image);
    if (!candidate->sandbox)
        return;
    group_note_python(group, candidate->sandbox);
    candidate->slot->sandbox = TAKE(candidate->sandbox);
    candidate->slot->config = config_hold(candidate->config);
    generation_add_first(&pool->roster, group, TAKE(candidate->slot), clock_now());
}

/* A log that cannot be written stops runs. It is no reason to keep old sandboxes as well. */
static void record_rotation(sandpool_pool *pool, const struct candidate *candidate, const sandpool_error *failure)
{
    if (!candidate->sandbox && !failure)
        return;
    metrics_count(&pool->audit.metrics, METRIC_ROTATIONS, 1,
                  LABELS(candidate->profile->name, failure ? "error" : "ok"));
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, "rotation");
    if (!json)
        return;
    json_put_text(json, "tenant", candidate->caller ? candidate->caller->name : NULL);
    json_put_text(json, "profile", candidate->profile->name);
    json_put_text(json, "reason", candidate->reason);
    json_put_text(json, "image", candidate->image.name.data);
    json_put_text(json, "image_digest", candidate->image.id.data);
    json_put_text(json, "status", failure ? "error" : "ok");
    json_put_text(json, "error", failure ? sandpool_error_message(failure) : NULL);
    pool_record(pool, NULL, &record, NULL);
}

static int rotate_profile(sandpool_pool *pool, struct candidate wanted, bool pull, sandpool_error **error)
{
    AUTO(candidate_free) struct candidate candidate = wanted;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    prepare(pool, &candidate, pull, &cause);
    record_rotation(pool, &candidate, cause);
    if (cause)
        return fail_with(error, &cause);
    if (candidate.sandbox)
        watch_report(&pool->watch, "rotated profile '%s' to %s", candidate.profile->name,
                     buffer_text(&candidate.image.id));
    HOLD(&pool->lock);
    adopt(pool, &candidate);
    slots_balance(pool);
    return 0;
}

/* `wanted` lacks its config and profile. */
static int rotate(sandpool_pool *pool, const char *profile, bool pull, struct candidate wanted, sandpool_error **error)
{
    HOLD(&pool->rotating);
    const sandpool_config *config = wanted.config = pool->roster.config;
    const struct profile *only = NULL;
    if (profile)
        TRY(config_need_profile(config, profile, &only, error));
    if (pull && config->engine.pull == PULL_NEVER)
        return fail(error, SANDPOOL_E_INVALID, "engine.pull is 'never'; rotate without pulling, or change that");
    AUTO(sandpool_error_free_p) sandpool_error *first = NULL;
    for (size_t i = 0; i < config->profile_count; i++) {
        wanted.profile = &config->profiles[i];
        if (!only || only == wanted.profile)
            rotate_profile(pool, wanted, pull, first ? NULL : &first);
    }
    return first ? fail_with(error, &first) : 0;
}

int pool_rotate(sandpool_pool *pool, const struct tenant *caller, const char *profile, bool pull,
                sandpool_error **error)
{
    return rotate(pool, profile, pull, (struct candidate){.reason = "request", .caller = caller, .insisted = profile},
                  error);
}

static void adopt_config(sandpool_pool *pool, const sandpool_config *config, struct candidate *candidates)
{
    HOLD(&pool->lock);
    config_move_hold(&pool->roster.config, config);
    for (size_t i = 0; i < config->profile_count; i++)
        adopt(pool, &candidates[i]);
    trips_serve_waiters(pool);
    for (struct group *group = pool->roster.groups; group; group = group->next) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (group->config == config && group->profile->offload.provider) {
            error_set(&cause, SANDPOOL_E_BUSY, CONFIG_CHANGED_MESSAGE);
            queue_refuse(&pool->roster, group, cause);
        }
        if (group->config == config)
            continue;
        error_set(&cause, SANDPOOL_E_INVALID, "the config no longer has the profile '%s'", group->profile->name);
        group->removed = true;
        generation_begin(&pool->roster, group, clock_now());
        queue_refuse(&pool->roster, group, cause);
    }
    slots_balance(pool);
}

int pool_reload(sandpool_pool *pool, const sandpool_config *config, sandpool_error **error)
{
    pthread_mutex_lock(&pool->lock);
    config_move_hold(&pool->newest, config);
    pthread_mutex_unlock(&pool->lock);
    AUTO(free_p) struct candidate *candidates = calloc(config->profile_count, sizeof *candidates);
    HOLD(&pool->rotating);
    if (!candidates)
        return fail_memory(error);
    int result = 0;
    for (size_t i = 0; i < config->profile_count && result == 0; i++) {
        candidates[i] = (struct candidate){.config = config, .profile = &config->profiles[i], .reason = "reload"};
        result = prepare(pool, &candidates[i], false, error);
    }
    if (result == 0)
        result = audit_announce(&pool->audit, config, "reloaded", error);
    for (size_t i = 0; i < config->profile_count && result == 0; i++)
        record_rotation(pool, &candidates[i], NULL);
    if (result == 0)
        adopt_config(pool, config, candidates);
    for (size_t i = 0; i < config->profile_count; i++)
        candidate_free(&candidates[i]);
    return result;
}

static void rotate_in_background(sandpool_pool *pool, void *argument)
{
    struct group *group = argument;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    pthread_mutex_lock(&pool->lock);
    AUTO(config_release_p) const sandpool_config *config = config_hold(group->config);
    const char *name = group->profile->name;
    pthread_mutex_unlock(&pool->lock);
    if (rotate(pool, name, false, (struct candidate){.reason = "schedule"}, &cause) < 0 &&
        !is_cancelled(pool->watch.cancel_fd))
        watch_report(&pool->watch, "rotation failed, and will be tried again in 5 minutes: %s",
                     sandpool_error_message(cause));
    HOLD(&pool->lock);
    generation_note_rotation(&pool->roster, group, cause != NULL, clock_now());
}

void rotation_tend(sandpool_pool *pool, time_t from, time_t to)
{
    struct group *due = generation_find_due(&pool->roster, from, to, clock_now());
    if (due)
        pool->roster.rotation_running = worker_start(pool, rotate_in_background, due);
}
