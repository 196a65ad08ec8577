/* sandpool session */
#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/remote.h"

#include <sys/stat.h>

DEFINE_RELEASE(FILE, fclose)

struct session_command {
    bool json, stateful;
    const char *config, *profile;
    struct daemon daemon;
    const char *id, *name, *new_name; /* the operands after the action */
};

struct action {
    const char *name;
    size_t least, most; /* operands */
    const char *method, *route;
    int (*perform)(const struct session_command *command, struct daemon_call call, sandpool_error **error);
};

static int open_session(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(remote_post(&command->daemon, call.route, command->profile,
                    (const char *[]){command->stateful ? "stateful" : NULL, NULL}, &answer, error));
    AUTO(free_p) char *id = text_line(json_member_text(answer, "id"));
    if (command->json)
        remote_print_json(answer);
    else
        puts(id ? id : "");
    return 0;
}

static int list(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    json_object *rows = json_member(answer, call.session ? "files" : "sessions", json_type_array);
    if (command->json)
        remote_print_json(call.session ? answer : rows);
    else
        remote_print_table(rows, call.session
                                     ? (const char *[]){"size", "path", NULL}
                                     : (const char *[]){"id", "profile", "tenant", "busy", "runs", "idle_s", NULL});
    int omitted = json_object_get_int(json_member(answer, "files_omitted", json_type_int));
    if (omitted > 0)
        console_say("%d more are not listed", omitted);
    return 0;
}

static int send_only(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    return daemon_send(&command->daemon, &call, NULL, error);
}

static int upload(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(fclose_p) FILE *source = fopen(text_equal(command->name, "-") ? "/dev/stdin" : command->name, "re");
    struct stat status;
    if (!source || fstat(fileno(source), &status) < 0)
        return fail_errno(error, "cannot read %s", command->name);
    if (S_ISDIR(status.st_mode))
        return fail(error, SANDPOOL_E_INVALID, "%s is a folder; 'sandpool run --session ID --file FOLDER' sends one",
                    command->name);
    call.upload = source;
    call.file = command->new_name ? command->new_name : path_leaf(command->name);
    return send_only(command, call, error);
}

static bool print_piece(void *context, const char *bytes, size_t size)
{
    (void)context;
    return console_write(SANDPOOL_STDOUT, bytes, size) == 0;
}

static int download(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    call.receive = print_piece;
    int result = send_only(command, call, error);
    console_finish();
    return result;
}

static const struct action actions[] = {
    {"open", 0, 0, "POST", "/sessions", open_session}, {"list", 0, 0, "GET", "/sessions", list},
    {"close", 1, 1, "DELETE", "", send_only},          {"cancel", 1, 1, "POST", "/cancel", send_only},
    {"restart", 1, 1, "POST", "/restart", send_only},  {"files", 1, 1, "GET", "/files", list},
    {"upload", 2, 3, "PUT", "/files", upload},         {"download", 2, 2, "GET", "/files", download},
    {"delete", 2, 2, "DELETE", "/files", send_only},
};

static int perform(struct session_command *command, const struct buffer *operands, sandpool_error **error)
{
    const char *const *words = BUFFER_ITEMS(operands, const char *);
    size_t count = BUFFER_COUNT(operands, const char *);
    for (size_t i = 0; count > 0 && i < COUNT(actions); i++) {
        const struct action *action = &actions[i];
        if (!text_equal(action->name, words[0]))
            continue;
        if (count - 1 < action->least || count - 1 > action->most)
            return fail(error, SANDPOOL_E_INVALID,
                        "the wrong number of arguments for '%s'; see 'sandpool session --help'", action->name);
        command->id = count > 1 ? words[1] : NULL;
        command->name = count > 2 ? words[2] : NULL;
        command->new_name = count > 3 ? words[3] : NULL;
        TRY(daemon_locate(command->config, &command->daemon, error));
        return action->perform(
            command, (struct daemon_call){action->method, action->route, command->id, .file = command->name}, error);
    }
    return fail(error, SANDPOOL_E_INVALID,
                "name an action: open, list, close, cancel, restart, files, upload, download or delete");
}

int command_session(int argc, char **argv)
{
    struct session_command command = {0};
    const struct flag flags[] = {
        {"profile", "NAME", "for open", .value = &command.profile},
        {"stateful", NULL, "for open: Python blocks share one interpreter", .is_set = &command.stateful},
        {"json", NULL, "print JSON, for open, list and files", .is_set = &command.json},
        {"config", "FILE", "the config file", .value = &command.config},
        {0},
    };
    const struct usage usage = {"sandpool session ACTION [OPTION...]\n\n"
                                "  open                   start a session, and print its id\n"
                                "  list                   show the open sessions\n"
                                "  close ID               end it, and delete its files\n"
                                "  cancel ID              end its current run\n"
                                "  restart ID             end all its processes, and keep its files\n"
                                "  files ID               show its files\n"
                                "  upload ID FILE [NAME]  copy a file in\n"
                                "  download ID NAME       write a file to stdout\n"
                                "  delete ID NAME         delete a file",
                                flags, "'sandpool run --session ID' runs code in it."};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(buffer_free) struct buffer operands = {0};
    int result = options_parse(argc, argv, &usage, &operands, &error);
    if (result == 0)
        result = perform(&command, &operands, &error);
    daemon_free(&command.daemon);
    return console_exit_code(result, error);
}
