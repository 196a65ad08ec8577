#include "pool/vetting.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "config/places.h"
#include "images/scan.h"
#include "pool/pool.h"

#include <fcntl.h>

enum { RESCAN_AFTER_MS = 60000, LONGEST_ID = 512 };

/* A verdict holds only for the command that gave it. */
static struct digest scan_of(const struct profile *profile, const struct buffer *subject)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, (const uint8_t *)buffer_text(subject), subject->size + 1);
    for (size_t i = 0; i < profile->rotation.scan.count; i++) {
        const char *word = profile->rotation.scan.items[i];
        crypto_hash_sha256_update(&hash, (const uint8_t *)word, strlen(word) + 1);
    }
    return digest_finish(&hash);
}

/* Leaves the path empty if there is no place for notes. That costs a scan at the next start, and no more. */
static void find_note(sandpool_pool *pool, const struct profile *profile, const struct image *image,
                      struct buffer *path)
{
    /* A back end that knows an image only by its name cannot tell whether it is still the one that passed. */
    if (!strstr(buffer_text(&image->id), "sha256:") && text_equal(buffer_text(&image->id), buffer_text(&image->name)))
        return;
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    int found = config_state_folder(config, path, NULL);
    buffer_append_text(path, "/scanned");
    if (found == 0 && !path->failed && make_folders(path->data, 0700) == 0)
        buffer_printf(path, "/%s", scan_of(profile, &image->name).text);
    else
        buffer_free(path);
}

static void note_pass(sandpool_pool *pool, const struct profile *profile, const struct image *image)
{
    AUTO(buffer_free) struct buffer path = {0};
    find_note(pool, profile, image, &path);
    AUTO(close_p) int fd = open(buffer_text(&path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* The newline tells a whole note from one that a crash cut short, which could name another image. */
    if (fd >= 0)
        dprintf(fd, "%s\n", buffer_text(&image->id));
}

static void read_note(sandpool_pool *pool, const struct profile *profile, const struct image *image, struct buffer *id)
{
    AUTO(buffer_free) struct buffer path = {0};
    find_note(pool, profile, image, &path);
    bool is_whole =
        buffer_read_file(id, buffer_text(&path), LONGEST_ID) == 0 && id->size > 0 && id->data[id->size - 1] == '\n';
    buffer_truncate(id, is_whole ? id->size - 1 : 0);
}

int vetting_scan(sandpool_pool *pool, const struct profile *profile, const struct image *image, sandpool_error **error)
{
    if (profile->rotation.scan.count == 0)
        return 0;
    int scanned = scan_image(profile, buffer_text(&image->id), &pool->watch, error);
    if (scanned == 0)
        note_pass(pool, profile, image);
    else if (scanned != SANDPOOL_E_CANCELLED)
        metrics_count(&pool->audit.metrics, METRIC_SCAN_FAILURES, 1, LABELS(profile->name));
    return scanned;
}

/* Failed starts are tried again every few seconds, and a scan can take minutes of CPU. */
static int scan_unless_just_refused(sandpool_pool *pool, const struct profile *profile, const struct image *image,
                                    struct verdict *last, sandpool_error **error)
{
    struct digest scan = scan_of(profile, &image->id);
    if (!last->refusal || !text_equal(last->scan.text, scan.text) || clock_now() >= last->until) {
        sandpool_error_free(TAKE(last->refusal));
        vetting_scan(pool, profile, image, &last->refusal);
        last->scan = scan;
        last->until = clock_after_ms(RESCAN_AFTER_MS);
    }
    return last->refusal ? fail_like(error, last->refusal) : 0;
}

static bool fall_back(sandpool_pool *pool, const struct profile *profile, const char *id, struct image *image)
{
    AUTO(image_free) struct image earlier = {0};
    struct profile pinned = *profile;
    pinned.image = id;
    if (!is_image_reference(id) ||
        pool->backend->ops->find_image(pool->backend, &pinned, PULL_NEVER, &pool->watch, &earlier, NULL) < 0)
        return false;
    buffer_truncate(&earlier.name, 0);
    buffer_append_text(&earlier.name, buffer_text(&image->name));
    image_copy(&earlier, image);
    return image->id.size > 0;
}

int vetting_find_image(sandpool_pool *pool, const struct profile *profile, enum pull_rule rule, struct verdict *last,
                       struct image *image, sandpool_error **error)
{
    TRY(pool->backend->ops->find_image(pool->backend, profile, rule, &pool->watch, image, error));
    if (profile->rotation.scan.count == 0)
        return 0;
    HOLD(&last->lock);
    AUTO(buffer_free) struct buffer passed = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    read_note(pool, profile, image, &passed);
    if (text_equal(buffer_text(&passed), buffer_text(&image->id)) ||
        scan_unless_just_refused(pool, profile, image, last, &cause) == 0)
        return 0;
    if (!fall_back(pool, profile, buffer_text(&passed), image))
        return fail_with(error, &cause);
    watch_report(&pool->watch, "profile '%s' goes on with %s, the last image to pass, since %s", profile->name,
                 passed.data, sandpool_error_message(cause));
    return 0;
}
