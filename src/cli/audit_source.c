#include "cli/audit_source.h"

#include "audit/reader.h"
#include "audit/search/logs.h"
#include "audit/search/rotated.h"
#include "base/text.h"
#include "cli/console.h"
#include "client/client.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

enum { FOLLOW_MS = 500 };

struct reading {
    const struct audit_filter *filter;
    struct audit_view *view;
    bool has_warned;
};

void audit_files_free(struct audit_files *files)
{
    sandpool_config_free(files->config);
    arena_free(&files->arena);
    buffer_free(&files->paths);
    buffer_free(&files->listed);
}

static int end_log(struct audit_files *files, sandpool_error **error)
{
    buffer_append(&files->paths, (const void *)&(const char *){NULL}, sizeof(char *));
    return files->paths.failed ? fail_memory(error) : 0;
}

static int add_log(struct audit_files *files, const char *path, sandpool_error **error)
{
    struct log_files log;
    TRY(log_files_list(path, &files->arena, &log, error));
    buffer_append(&files->listed, &log, sizeof log);
    buffer_append(&files->paths, (const void *)log.paths, log.count * sizeof *log.paths);
    return files->listed.failed ? fail_memory(error) : end_log(files, error);
}

int audit_files_find(struct audit_files *files, const char *tenant, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer logs = {0};
    TRY(console_load_config(files->config_path, &files->config, error));
    const struct tenant *found = tenant ? config_tenant(files->config, tenant) : NULL;
    if (files->paths.size > 0)
        return end_log(files, error);
    if (tenant && !found)
        return fail(error, SANDPOOL_E_INVALID, "the config has no tenant '%.80s'; for one that it had, name the file",
                    tenant);
    TRY(log_list_logs(files->config, found, &files->arena, &logs, error));
    for (size_t i = 0; i < BUFFER_COUNT(&logs, const char *); i++) {
        const char *path = BUFFER_ITEMS(&logs, const char *)[i];
        TRY(*path ? add_log(files, path, error) : 0);
    }
    return 0;
}

int audit_files_confirm(const struct audit_files *files, size_t log, sandpool_error **error)
{
    return files->listed.size ? log_files_confirm(&BUFFER_ITEMS(&files->listed, struct log_files)[log], error) : 0;
}

static bool ended_before(const char *path, const struct timestamp *since)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           strcmp(timestamp_ms(status.st_mtime * 1000 + 1999).text, since->text) < 0;
}

static int read_line(const struct log_line *line, void *context, sandpool_error **error)
{
    struct reading *reading = context;
    if (!line->record && !reading->has_warned)
        console_say("%s:%" PRIu64 ": passing over a line that is no record; 'sandpool audit verify' says more",
                    line->path, line->number);
    reading->has_warned |= !line->record;
    return line->record && audit_filter_wants(reading->filter, line->record)
               ? audit_view_add(reading->view, line->record, error)
               : 0;
}

int audit_read_files(struct audit_files *files, const struct audit_filter *filter, struct audit_view *view,
                     sandpool_error **error)
{
    struct reading reading = {filter, .view = view};
    TRY(audit_files_find(files, filter->wanted[BY_TENANT], error));
    if (files->paths.size == 0)
        return fail(error, SANDPOOL_E_INVALID,
                    "audit.path is 'none'; name a file, or - for stdin, or set SANDPOOL_URL to ask the daemon");
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = 0;
    size_t log = 0;
    for (size_t i = 0; result >= 0 && i < BUFFER_COUNT(&files->paths, const char *); i++) {
        const char *path = BUFFER_ITEMS(&files->paths, const char *)[i];
        if (path && !ended_before(path, &filter->since))
            result = log_read(path, read_line, &reading, &(struct chain_head){0}, &cause);
        if (!path || result < 0)
            TRY(audit_files_confirm(files, log++, error));
    }
    return result < 0 ? fail_with(error, &cause) : 0;
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    buffer_printf(query, "&%s=", name);
    http_escape(query, value);
}

/* With no cursor, it only finds where the log ends. */
static int fetch_page(const struct daemon *daemon, const struct audit_filter *filter, const char *cursor,
                      json_object **page, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer query = {0};
    buffer_printf(&query, "?join=false&limit=%d", cursor ? 1000 : 1);
    for (enum audit_key key = 0; key < AUDIT_KEYS; key++)
        add_parameter(&query, audit_key_name(key), filter->wanted[key]);
    add_parameter(&query, "since", filter->since.text);
    add_parameter(&query, "until", filter->until.text);
    add_parameter(&query, "after", cursor);
    return query.failed ? fail_memory(error)
                        : daemon_send(daemon, &(struct daemon_call){"GET", "/audit", .query = query.data}, page, error);
}

int audit_read_daemon(const char *config_path, const struct audit_filter *filter, bool follows, struct audit_view *view,
                      sandpool_error **error)
{
    AUTO(daemon_free) struct daemon daemon = {0};
    AUTO(json_object_put_p) json_object *last = NULL;
    bool has_warned = false;
    TRY(daemon_locate(config_path, &daemon, error));
    TRY(follows && !*filter->since.text ? fetch_page(&daemon, filter, NULL, &last, error) : 0);
    for (bool is_first = true;; is_first = false) {
        json_object *page = NULL;
        TRY(fetch_page(&daemon, filter, last ? json_member_text(last, "latest") : "start", &page, error));
        json_object_put(last);
        last = page;
        if (is_first && *json_member_text(page, "note"))
            console_say("%s", json_member_text(page, "note"));
        if (json_member_integer(page, "damaged", 0) > 0 && !has_warned)
            console_say(
                "passing over a line that is no record; 'sandpool audit verify' on the daemon's host says more");
        has_warned |= json_member_integer(page, "damaged", 0) > 0;
        for (size_t i = 0; json_member_item(page, "records", i); i++)
            TRY(audit_view_add(view, json_member_item(page, "records", i), error));
        if (*json_member_text(page, "next"))
            continue;
        if (!follows)
            return 0;
        fflush(stdout);
        poll(NULL, 0, FOLLOW_MS);
    }
}
