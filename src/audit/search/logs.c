#include "audit/search/logs.h"

#include "base/text.h"
#include "config/places.h"

static int add_log(const sandpool_config *config, const struct tenant *tenant, struct arena *arena,
                   struct buffer *paths, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    TRY(config_audit_path(config, tenant, &path, error));
    for (size_t i = 0; i < BUFFER_COUNT(paths, const char *); i++)
        if (text_equal(BUFFER_ITEMS(paths, const char *)[i], buffer_text(&path)))
            return 0;
    const char *copy = arena_text(arena, buffer_text(&path));
    buffer_append(paths, (const void *)&copy, sizeof copy);
    return !copy || paths->failed ? fail_memory(error) : 0;
}

int log_list_logs(const sandpool_config *config, const struct tenant *tenant, struct arena *arena, struct buffer *paths,
                  sandpool_error **error)
{
    TRY(add_log(config, tenant, arena, paths, error));
    for (size_t i = 0; !tenant && i < config->tenant_count; i++)
        if (config->tenants[i].audit_path)
            TRY(add_log(config, &config->tenants[i], arena, paths, error));
    return 0;
}
