#include "cli/session_files.h"

#include "base/files.h"
#include "base/http.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/remote.h"

#include <sys/stat.h>

DEFINE_RELEASE(FILE, fclose)

/* As a shell completes a folder's name, or as people write the workspace itself. */
static const char *tidy(const char *path, struct buffer *room)
{
    buffer_append_text(room, text_equal(path, ".") ? "" : path + (text_starts_with(path, "./") ? 2 : 0));
    while (room->size > 1 && room->data[room->size - 1] == '/')
        buffer_truncate(room, room->size - 1);
    return room->failed ? path : buffer_text(room);
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(query, "%c%s=", query->size ? '&' : '?', name);
    http_escape(query, value);
}

/* Unless the call has a file, that is the second operand. */
static int ask(const struct session_command *command, struct daemon_call call, json_object **answer,
               sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    AUTO(buffer_free) struct buffer query = {0};
    add_parameter(&query, "recursive", command->recursive ? "true" : NULL);
    add_parameter(&query, "offset", command->offset);
    add_parameter(&query, "length", command->length);
    add_parameter(&query, "depth", command->depth);
    call.query = query.data;
    call.file = tidy(call.file ? call.file : command->count > 1 ? command->operands[1] : "", &path);
    if (!*call.file && text_equal(call.route, "/files"))
        return fail(error, SANDPOOL_E_INVALID, "that is the workspace itself; name a file or a folder in it");
    return query.failed ? fail_memory(error) : daemon_send(&command->daemon, &call, answer, error);
}

static int change(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    return ask(command, call, NULL, error);
}

static int list_files(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    else
        remote_print_table(json_member(answer, "files", json_type_array), (const char *[]){"size", "path", NULL});
    int omitted = json_object_get_int(json_member(answer, "files_omitted", json_type_int));
    if (omitted > 0)
        console_say("%d more are not listed", omitted);
    return 0;
}

static int list_entries(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    AUTO(json_object_put_p) json_object *one = json_object_new_array();
    TRY(ask(command, call, &answer, error));
    json_object *rows = json_member(answer, "entries", json_type_array);
    if (!one || (!rows && json_object_array_add(one, json_object_get(answer)) < 0))
        return fail_memory(error);
    if (command->json)
        remote_print_json(answer);
    else
        remote_print_table(rows ? rows : one, (const char *[]){"type", "size", "modified", "path", "target", NULL});
    if (json_member_flag(answer, "truncated"))
        console_say("some entries are not listed");
    return 0;
}

static int send_file(const struct session_command *command, struct daemon_call call, const char *name,
                     sandpool_error **error)
{
    AUTO(fclose_p) FILE *source = fopen(text_equal(name, "-") ? "/dev/stdin" : name, "re");
    struct stat status;
    if (!source || fstat(fileno(source), &status) < 0)
        return fail_errno(error, "cannot read %s", name);
    if (S_ISDIR(status.st_mode))
        return fail(error, SANDPOOL_E_INVALID,
                    "%s is a folder; send it with 'tar -cC FOLDER . | sandpool session unpack ID PATH'", name);
    call.upload = source;
    return ask(command, call, NULL, error);
}

static int upload(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    call.file = command->count > 2 ? command->operands[2] : path_leaf(command->operands[1]);
    return send_file(command, call, command->operands[1], error);
}

static int unpack(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    return send_file(command, call, command->count > 2 ? command->operands[2] : "-", error);
}

static int download(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    call.receive = remote_print_piece;
    int result = ask(command, call, NULL, error);
    console_finish();
    return result;
}

struct watching {
    bool json;
    struct buffer text;
    sandpool_error *failure;
};

static bool print_changes(void *context, const char *bytes, size_t size)
{
    struct watching *watching = context;
    struct buffer *text = &watching->text;
    buffer_append(text, bytes, size);
    for (char *end = NULL; (end = strchr(buffer_text(text), '\n'));
         buffer_drop_front(text, (size_t)(end + 1 - text->data))) {
        *end = '\0';
        AUTO(json_object_put_p)
        json_object *event = text_starts_with(text->data, "data: ") ? json_tokener_parse(text->data + 6) : NULL;
        AUTO(free_p) char *path = text_line(json_member_text(event, "path"));
        if (*json_member_text(event, "detail"))
            error_set(&watching->failure, SANDPOOL_E_INVALID, "%s", json_member_text(event, "detail"));
        else if (event && watching->json)
            remote_print_json(event);
        else if (event && path)
            printf("%.10s %s\n", json_member_text(event, "type"), path);
    }
    return fflush(stdout) == 0 && !text->failed;
}

static int watch(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    struct watching watching = {.json = command->json};
    call.receive = print_changes;
    call.context = &watching;
    int result = ask(command, call, NULL, error);
    buffer_free(&watching.text);
    return watching.failure ? fail_with(error, &watching.failure) : result;
}

static void put_move(struct json_writer *json, const void *context)
{
    const char *const *operands = context;
    AUTO(buffer_free) struct buffer from = {0};
    AUTO(buffer_free) struct buffer to = {0};
    json_put_text(json, "from", tidy(operands[1], &from));
    json_put_text(json, "to", tidy(operands[2], &to));
}

static int move(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    call.body = &body;
    return json_compose(&body, put_move, (const void *)command->operands) ? session_send(command, call, error)
                                                                          : fail_memory(error);
}

const struct action file_actions[] = {
    {"files", 1, 1, "GET", "/files", list_files},  {"ls", 1, 2, "GET", "/folders", list_entries},
    {"stat", 2, 2, "GET", "/stat", list_entries},  {"upload", 2, 3, "PUT", "/files", upload},
    {"download", 2, 2, "GET", "/files", download}, {"delete", 2, 2, "DELETE", "/files", change},
    {"mkdir", 2, 2, "PUT", "/folders", change},    {"move", 3, 3, "POST", "/move", move},
    {"pack", 1, 2, "GET", "/archive", download},   {"unpack", 1, 3, "PUT", "/archive", unpack},
    {"watch", 1, 2, "GET", "/watch", watch},       {0},
};
