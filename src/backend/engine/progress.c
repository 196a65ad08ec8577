#include "backend/engine/progress.h"

#include "base/clock.h"

#include <string.h>

enum { MAX_MESSAGE = 64 << 10, REPORT_EVERY_MS = 1000 };

void progress_free(struct progress *progress)
{
    buffer_free(&progress->line);
    buffer_free(&progress->failure);
    buffer_free(&progress->built);
}

static void report_layer(struct progress *progress, json_object *message)
{
    const char *status = json_member_text(message, "status");
    const char *layer = json_member_text(message, "id");
    json_object *detail = json_member(message, "progressDetail", json_type_object);
    double done = (double)json_member_integer(detail, "current", 0);
    double total = (double)json_member_integer(detail, "total", 0);
    if (total <= 0 && *status) {
        watch_report(progress->watch, "%s%s%s", layer, *layer ? ": " : "", status);
    } else if (total > 0 && clock_now() >= progress->next_report) {
        watch_report(progress->watch, "%s: %s, %.1f of %.1f MB", layer, status, done / 1e6, total / 1e6);
        progress->next_report = clock_after_ms(REPORT_EVERY_MS);
    }
}

static void report_output(const struct watch *watch, const char *text)
{
    /* Docker colours what a step writes to stderr. */
    static const char *const colours[] = {"\033[91m", "\033[0m"};
    for (size_t length = 0; *text; text += length + (text[length] == '\n' || text[length] == '\r')) {
        for (size_t i = 0; i < COUNT(colours); i++)
            if (strncmp(text, colours[i], strlen(colours[i])) == 0)
                text += strlen(colours[i]);
        length = *text ? 1 + strcspn(text + 1, "\r\n\033") : 0;
        if (*text == '\n' || *text == '\r')
            length = 0;
        if (length > 0)
            watch_report(watch, "%.*s", (int)length, text);
    }
}

static void read_message(struct progress *progress, json_object *message)
{
    const char *failure = json_member_text(json_member(message, "errorDetail", json_type_object), "message");
    failure = *failure ? failure : json_member_text(message, "error");
    if (progress->failure.size == 0)
        buffer_append(&progress->failure, failure, strcspn(failure, "\n"));
    const char *built = json_member_text(json_member(message, "aux", json_type_object), "ID");
    if (*built) {
        buffer_truncate(&progress->built, 0);
        buffer_append_text(&progress->built, built);
    }
    report_layer(progress, message);
    report_output(progress->watch, json_member_text(message, "stream"));
}

/* One JSON object to a line. */
static bool receive(void *context, const char *bytes, size_t size)
{
    struct progress *progress = context;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n') {
            AUTO(json_object_put_p) json_object *message = json_tokener_parse(buffer_text(&progress->line));
            read_message(progress, message);
            buffer_truncate(&progress->line, 0);
        } else if (progress->line.size < MAX_MESSAGE) {
            buffer_append(&progress->line, &bytes[i], 1);
        }
    }
    return true;
}

int progress_follow(const struct engine *engine, struct http_request request, const char *path,
                    struct progress *progress, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    request.method = "POST";
    request.receive = receive;
    request.context = progress;
    TRY(api_call(engine, request, &reply, error, "%s", path));
    receive(progress, "\n", 1);
    if (reply.status != 200 && progress->failure.size == 0)
        buffer_printf(&progress->failure, "%s (HTTP %ld)", json_member_text(reply.json, "message"), reply.status);
    return progress->failure.failed ? fail_memory(error) : 0;
}
