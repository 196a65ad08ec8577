#include "cli/remote.h"

#include "base/text.h"
#include "cli/console.h"

#include <ctype.h>
#include <sys/param.h>

enum { MAX_COLUMNS = 10 };

struct order {
    const char *profile;
    const char *const *flags;
};

static void put_order(struct json_writer *json, const void *context)
{
    const struct order *order = context;
    json_put_text(json, "profile", order->profile);
    for (size_t i = 0; i < REMOTE_FLAGS; i++)
        if (order->flags[i])
            json_put_bool(json, order->flags[i], true);
}

int remote_post(const struct daemon *daemon, const char *route, const char *profile,
                const char *const flags[REMOTE_FLAGS], json_object **answer, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    if (!json_compose(&body, put_order, &(struct order){profile, flags}))
        return fail_memory(error);
    return daemon_send(daemon, &(struct daemon_call){"POST", route, .body = &body}, answer, error);
}

int remote_read_surroundings(const char *cwd, const struct buffer *variables, sandpool_request *request,
                             sandpool_error **error)
{
    for (size_t i = 0; i < BUFFER_COUNT(variables, const char *); i++) {
        const char *given = BUFFER_ITEMS(variables, const char *)[i];
        AUTO(free_p) char *name = strndup(given, strcspn(given, "="));
        if (!name)
            return fail_memory(error);
        const char *value = given[strlen(name)] ? given + strlen(name) + 1 : getenv(name);
        TRY(value ? sandpool_request_set_variable(request, name, value, error) : 0);
    }
    return cwd ? sandpool_request_set_cwd(request, cwd, error) : 0;
}

void remote_print_json(json_object *answer)
{
    size_t size = 0;
    const char *text = json_object_to_json_string_length(answer, JSON_C_TO_STRING_NOSLASHESCAPE, &size);
    json_write_printable(stdout, text ? text : "", size);
    putchar('\n');
}

static char *cell(json_object *rows, size_t row, const char *key)
{
    if (row == 0) {
        char *heading = strdup(key);
        for (char *letter = heading; letter && *letter; letter++)
            *letter = (char)toupper(*letter);
        return heading;
    }
    json_object *value = NULL;
    json_object_object_get_ex(json_object_array_get_idx(rows, row - 1), key, &value);
    return text_line(value ? json_object_get_string(value) : "-");
}

void remote_print_table(json_object *rows, const char *const *keys)
{
    size_t count = rows ? json_object_array_length(rows) : 0;
    int widths[MAX_COLUMNS] = {0};
    for (int printing = 0; printing < 2; printing++) {
        for (size_t row = 0; row <= count; row++) {
            for (size_t column = 0; keys[column]; column++) {
                AUTO(free_p) char *text = cell(rows, row, keys[column]);
                widths[column] = MAX(widths[column], text ? (int)strlen(text) : 0);
                if (printing)
                    printf("%-*s%s", keys[column + 1] ? widths[column] : 0, text ? text : "",
                           keys[column + 1] ? "  " : "\n");
            }
        }
    }
}

bool remote_print_piece(void *context, const char *bytes, size_t size)
{
    (void)context;
    return console_write(SANDPOOL_STDOUT, bytes, size) == 0;
}

void remote_print_rows(json_object *rows, const char *const *keys, bool as_json)
{
    if (as_json)
        remote_print_json(rows);
    else
        remote_print_table(rows, keys);
}
