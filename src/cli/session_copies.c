#include "cli/session_copies.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/remote.h"

#include <inttypes.h>
#include <sys/stat.h>

DEFINE_RELEASE(FILE, fclose)

static void print_line(json_object *text)
{
    AUTO(free_p) char *line = text_line(text ? json_object_get_string(text) : "");
    puts(line ? line : "");
}

/* Prints the member that holds an id, or a list of them. */
static int ask_for_ids(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(call.body && call.body->failed ? fail_memory(error) : daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    else if (json_member(answer, "id", json_type_string))
        print_line(json_member(answer, "id", json_type_string));
    for (size_t i = 0; !command->json && json_member_item(answer, "ids", i); i++)
        print_line(json_member_item(answer, "ids", i));
    return 0;
}

static int act(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    else if (*json_member_text(answer, "warning"))
        console_say("%s", json_member_text(answer, "warning"));
    return 0;
}

static void put_name(struct json_writer *json, const void *name)
{
    json_put_text(json, "name", name);
}

static int snapshot(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    body.failed |= !json_compose(&body, put_name, command->count > 1 ? command->operands[1] : command->name);
    call.body = &body;
    return ask_for_ids(command, call, error);
}

static int list_snapshots(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    json_object *rows = json_member(answer, "snapshots", json_type_array);
    remote_print_rows(rows, (const char *[]){"id", "profile", "created", "size", "name", NULL}, command->json);
    return 0;
}

static int delete_snapshot(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    call.file = TAKE(call.session);
    return session_send(command, call, error);
}

static int refuse_flags(const struct session_command *command, bool has_others, const char *action,
                        sandpool_error **error)
{
    return has_others || command->labels.size || command->variables.size || command->idle || command->snapshot
               ? fail(error, SANDPOOL_E_INVALID,
                      "one of these options is not for '%s'; to set it on a copy, take a snapshot and open that",
                      action)
               : 0;
}

static int fork_session(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    int64_t count = 1;
    TRY(refuse_flags(command, command->name || command->profile, "fork", error));
    if (command->count > 1 && !parse_count(command->operands[1], &count))
        return fail(error, SANDPOOL_E_INVALID, "'%.40s' is not a number of forks", command->operands[1]);
    buffer_printf(&body, "{\"count\":%" PRId64 "}", count);
    call.body = &body;
    return ask_for_ids(command, call, error);
}

static int export(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    if (isatty(STDOUT_FILENO))
        return fail(error, SANDPOOL_E_INVALID, "an exported session is binary; send it to a file with '> FILE'");
    call.receive = remote_print_piece;
    int result = session_send(command, call, error);
    console_finish();
    return result;
}

static int import(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer query = {0};
    const char *path = TAKE(call.session);
    TRY(refuse_flags(command, false, "import", error));
    AUTO(fclose_p) FILE *file = path && !text_equal(path, "-") ? fopen(path, "rbe") : fdopen(dup(STDIN_FILENO), "rb");
    struct stat status;
    if (!file || (fstat(fileno(file), &status) == 0 && S_ISDIR(status.st_mode) && (errno = EISDIR)))
        return fail_errno(error, "cannot read %s", path ? path : "stdin");
    buffer_append_text(&query, "?name=");
    http_escape(&query, command->name ? command->name : "");
    buffer_append_text(&query, "&profile=");
    http_escape(&query, command->profile ? command->profile : "");
    call.upload = file;
    call.query = query.data;
    return query.failed ? fail_memory(error) : ask_for_ids(command, call, error);
}

static int collect(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    else
        printf("deleted: %" PRId64 " sessions, %" PRId64 " checkpoints, %" PRId64 " bytes\n",
               json_member_integer(answer, "sessions", 0), json_member_integer(answer, "checkpoints", 0),
               json_member_integer(answer, "bytes", 0));
    return 0;
}

const struct action copy_actions[] = {
    {"checkpoint", 1, 1, "POST", "/checkpoint", act},
    {"pause", 1, 1, "POST", "/pause", act},
    {"park", 1, 1, "POST", "/park", act},
    {"resume", 1, 1, "POST", "/resume", act},
    {"snapshot", 1, 2, "POST", "/snapshots", snapshot},
    {"snapshots", 0, 0, "GET", "/snapshots", list_snapshots},
    {"delete-snapshot", 1, 1, "DELETE", "/snapshots", delete_snapshot},
    {"fork", 1, 2, "POST", "/fork", fork_session},
    {"export", 1, 1, "GET", "/export", export},
    {"import", 0, 1, "POST", "/import", import},
    {"gc", 0, 0, "POST", "/gc", collect},
    {0},
};
