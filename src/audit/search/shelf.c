#include "audit/search/shelf.h"

#include "audit/search/logs.h"
#include "audit/search/rotated.h"
#include "config/places.h"

#include <poll.h>

/* A rotation is several renames, one after another. */
enum { MOST_TRIES = 8, PAUSE_MS = 20 };

/* The logs as they are at one moment. */
struct shelf {
    struct arena arena;
    struct log_files *files; /* with no path for the records in memory */
    struct trail *logs;
    size_t count;
    int recent[2];
    bool is_bounded;
};

static void shelf_free(struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->count; i++)
        trail_free(&shelf->logs[i]);
    close_p(&shelf->recent[0]);
    close_p(&shelf->recent[1]);
    arena_free(&shelf->arena);
}

static int list_recent(struct shelf *shelf, struct audit *audit, struct log_files *files, sandpool_error **error)
{
    const char **paths = (const char **)arena_alloc(&shelf->arena, COUNT(shelf->recent) * sizeof *paths);
    if (!(files->paths = paths))
        return fail_memory(error);
    shelf->is_bounded = true;
    recent_hold(&audit->recent, shelf->recent);
    for (size_t i = 0; i < COUNT(shelf->recent); i++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", shelf->recent[i]);
        if (shelf->recent[i] >= 0 && !(paths[files->count++] = arena_text(&shelf->arena, path)))
            return fail_memory(error);
    }
    return 0;
}

static int shelf_open(struct shelf *shelf, struct audit *audit, const sandpool_config *config,
                      const struct tenant *tenant, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer logs = {0};
    AUTO(buffer_free) struct buffer folder = {0};
    if (!config->audit.enabled)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "audit_disabled", "there is no log: audit.enabled is false");
    TRY(config_state_folder(config, &folder, error));
    TRY(log_list_logs(config, tenant, &shelf->arena, &logs, error));
    size_t count = BUFFER_COUNT(&logs, const char *);
    if (count > PAGE_MOST_LOGS)
        return fail(error, SANDPOOL_E_LIMIT, "the config has %zu logs, and a search takes %d; name a tenant", count,
                    PAGE_MOST_LOGS);
    const char *scratch = arena_text(&shelf->arena, buffer_text(&folder));
    if (!scratch || !(shelf->logs = arena_alloc(&shelf->arena, count * sizeof *shelf->logs)) ||
        !(shelf->files = arena_alloc(&shelf->arena, count * sizeof *shelf->files)))
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct log_files *files = &shelf->files[i];
        const char *path = BUFFER_ITEMS(&logs, const char *)[i];
        TRY(*path ? log_files_list(path, &shelf->arena, files, error) : list_recent(shelf, audit, files, error));
        shelf->logs[shelf->count++] = trail_of(files->paths, files->count, scratch);
    }
    return 0;
}

static int read_confirmed(const struct shelf *shelf, const struct page_order *order, struct page *page,
                          sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = page_read(shelf->logs, shelf->count, order, page, &cause);
    page->is_bounded = shelf->is_bounded;
    /* After a failure too, since a rotation can make a file or a cursor seem to be gone. */
    for (size_t i = 0; i < shelf->count; i++)
        TRY(shelf->files[i].path ? log_files_confirm(&shelf->files[i], error) : 0);
    return result < 0 ? fail_with(error, &cause) : 0;
}

int shelf_read_page(struct audit *audit, const sandpool_config *config, const struct tenant *tenant,
                    const struct page_order *order, struct page *page, sandpool_error **error)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        poll(NULL, 0, PAUSE_MS * tries);
        AUTO(shelf_free) struct shelf shelf = {.recent = {-1, -1}};
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        TRY(shelf_open(&shelf, audit, config, tenant, error));
        int result = read_confirmed(&shelf, order, page, &cause);
        if (result != SANDPOOL_E_BUSY)
            return result < 0 ? fail_with(error, &cause) : 0;
        page_free(page);
        *page = (struct page){0};
    }
    return fail(error, SANDPOOL_E_BUSY, "the audit log is being rotated; try again");
}
