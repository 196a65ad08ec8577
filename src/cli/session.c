/* sandpool session */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/remote.h"
#include "cli/session_copies.h"
#include "cli/session_files.h"
#include "cli/session_processes.h"

#include <sandpool/session.h>

static void put_session(struct json_writer *json, const void *context)
{
    const sandpool_request *request = context;
    json_put_text(json, "profile", request->profile);
    json_put_bool(json, "stateful", request->stateful);
    if (request->session_name)
        json_put_text(json, "name", request->session_name);
    if (request->durable)
        json_put_bool(json, "durable", true);
    if (request->snapshot)
        json_put_text(json, "snapshot", request->snapshot);
    if (request->session_idle_ms)
        json_put_thousandths(json, "idle", (uint64_t)request->session_idle_ms);
    daemon_put_pairs(json, "labels", &request->labels);
    daemon_put_surroundings(request, json);
}

static int open_session(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(buffer_free) struct buffer body = {0};
    TRY(sandpool_request_new(&request, error));
    request->profile = command->profile;
    request->stateful = command->stateful;
    request->session_name = command->name;
    request->durable = command->durable;
    request->snapshot = command->snapshot;
    if (command->idle && (!parse_duration(command->idle, &request->session_idle_ms) || request->session_idle_ms == 0))
        return fail(error, SANDPOOL_E_INVALID, "--idle: '%.40s' is not a time, such as 90 or 5m", command->idle);
    TRY(remote_read_surroundings(NULL, &command->variables, request, error));
    for (size_t i = 0; i < BUFFER_COUNT(&command->labels, const char *); i++) {
        AUTO(free_p) char *name = strdup(BUFFER_ITEMS(&command->labels, const char *)[i]);
        char *value = name;
        strsep(&value, "=");
        TRY(name ? sandpool_request_add_session_label(request, name, value ? value : "", error) : fail_memory(error));
    }
    call.body = &body;
    TRY(json_compose(&body, put_session, request) ? daemon_send(&command->daemon, &call, &answer, error)
                                                  : fail_memory(error));
    AUTO(free_p) char *id = text_line(json_member_text(answer, "id"));
    if (command->json)
        remote_print_json(answer);
    else
        puts(id ? id : "");
    return 0;
}

static int list(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *rows = json_object_new_array();
    char query[64] = "";
    call.query = query;
    do {
        AUTO(json_object_put_p) json_object *page = NULL;
        TRY(rows ? daemon_send(&command->daemon, &call, &page, error) : fail_memory(error));
        for (size_t i = 0; json_member_item(page, "sessions", i); i++)
            json_object_array_add(rows, json_object_get(json_member_item(page, "sessions", i)));
        const char *next = json_member_text(page, "next");
        snprintf(query, sizeof query, "%s%.*s", *next ? "?after=" : "", (int)strspn(next, NAME_LETTERS), next);
    } while (*query);
    remote_print_rows(
        rows, (const char *[]){"id", "profile", "tenant", "busy", "runs", "idle_s", "processes", "name", "state", NULL},
        command->json);
    return 0;
}

static const struct action session_actions[] = {
    {"open", 0, 0, "POST", "/sessions", open_session},   {"list", 0, 0, "GET", "/sessions", list},
    {"close", 1, 1, "DELETE", "", session_send},         {"cancel", 1, 1, "POST", "/cancel", session_send},
    {"restart", 1, 1, "POST", "/restart", session_send}, {0},
};

static int perform(struct session_command *command, const struct buffer *operands, sandpool_error **error)
{
    static const struct action *const tables[] = {session_actions, copy_actions, file_actions, process_actions};
    const char *const *words = BUFFER_ITEMS(operands, const char *);
    size_t count = BUFFER_COUNT(operands, const char *);
    for (size_t i = 0; count > 0 && i < COUNT(tables); i++) {
        for (const struct action *action = tables[i]; action->name; action++) {
            if (!text_equal(action->name, words[0]))
                continue;
            command->operands = words + 1;
            command->count = count - 1;
            if (command->count < action->least || command->count > action->most)
                return fail(error, SANDPOOL_E_INVALID,
                            "the wrong number of arguments for '%s'; see 'sandpool session --help'", action->name);
            TRY(daemon_locate(command->config, &command->daemon, error));
            return action->perform(
                command, (struct daemon_call){action->method, action->route, .session = count > 1 ? words[1] : NULL},
                error);
        }
    }
    return fail(error, SANDPOOL_E_INVALID,
                "name an action, such as open, exec or close; 'sandpool session --help' lists them");
}

/* What follows the program's name in `exec ID PROGRAM` is the program's. */
static bool starts_a_command(const char *const *operands, size_t count)
{
    return count == 3 && text_equal(operands[0], "exec");
}

static const char synopsis[] = "sandpool session ACTION [OPTION...]\n\n"
                               "  open                     start a session, and print its id\n"
                               "  list                     show the sessions, parked ones too\n"
                               "  close ID                 end it, and delete its files\n"
                               "  cancel ID                end its current run\n"
                               "  restart ID               end all its processes, and keep its files\n"
                               "  checkpoint ID            save it now, which makes it durable\n"
                               "  pause ID                 save it, and stop its processes\n"
                               "  park ID                  save it, and give its sandbox back\n"
                               "  resume ID                wake it, as any request would\n"
                               "  fork ID [COUNT]          open copies of it, and print their ids\n"
                               "  snapshot ID [NAME]       keep a copy to open sessions from\n"
                               "  snapshots                show those\n"
                               "  delete-snapshot SNAPSHOT delete one\n"
                               "  export ID                write it to stdout\n"
                               "  import [FILE]            open a durable session from that, or from stdin\n"
                               "  gc                       delete from the store what has expired\n"
                               "  exec ID PROGRAM [ARG...] run a program, and exit as it does\n"
                               "  shell ID                 open an interactive shell\n"
                               "  ps ID                    show its processes\n"
                               "  attach ID NUMBER         follow a process's output\n"
                               "  wait ID NUMBER           wait for a process, and exit as it did\n"
                               "  kill ID NUMBER [SIGNAL]  end a process with all that it started, or signal it\n"
                               "  forward ID PORT [LOCAL]  reach its server from a port of this host's loopback\n"
                               "  files ID                 show all files of its workspace\n"
                               "  ls ID [PATH]             show what a folder holds\n"
                               "  stat ID PATH             show one entry\n"
                               "  upload ID FILE [PATH]    copy a file in\n"
                               "  download ID PATH         write a file to stdout\n"
                               "  delete ID PATH           delete a file or a folder\n"
                               "  mkdir ID PATH            make a folder, and those above it\n"
                               "  move ID FROM TO          move or rename\n"
                               "  pack ID [PATH]           write a folder to stdout, as a tar\n"
                               "  unpack ID [PATH [TAR]]   fill a folder from a tar, or from stdin\n"
                               "  watch ID [PATH]          print a folder's changes as they happen";

int command_session(int argc, char **argv)
{
    struct session_command command = {0};
    const struct flag flags[] = {
        {"profile", "NAME", "for open and import", .value = &command.profile},
        {"stateful", NULL, "for open: Python blocks share one interpreter", .is_set = &command.stateful},
        {"durable", NULL, "for open: park it when it would end, and wake it on request", .is_set = &command.durable},
        {"snapshot", "SNAPSHOT", "for open: start from this one", .value = &command.snapshot},
        {"name", "NAME", "for open and import: a name to use as its ID; open reuses one", .value = &command.name},
        {"label", "KEY=VALUE", "for open; may be repeated", .values = &command.labels},
        {"idle", "TIME", "for open: end it after so long unused", .value = &command.idle},
        {"env", "NAME[=VALUE]", "or -e, for open, exec and shell; may be repeated", .values = &command.variables,
         .letter = 'e'},
        {"cwd", "FOLDER", "or -w, for exec and shell: where it starts", .value = &command.cwd, .letter = 'w'},
        {"timeout", "TIME", "for exec and shell", .value = &command.timeout},
        {"agent", "NAME", "for exec and shell: who asks, for the audit log", .value = &command.agent},
        {"interactive", NULL, "or -i, for exec and attach: pass stdin on", .is_set = &command.interactive,
         .letter = 'i'},
        {"tty", NULL, "or -t, for exec and attach: use a terminal", .is_set = &command.terminal, .letter = 't'},
        {"detach", NULL, "or -d, for exec: print its number, and do not wait", .is_set = &command.detach,
         .letter = 'd'},
        {"recursive", NULL, "or -r, for delete and watch: with all beneath", .is_set = &command.recursive,
         .letter = 'r'},
        {"offset", "BYTES", "for download: where to begin", .value = &command.offset},
        {"length", "BYTES", "for download: the most to read", .value = &command.length},
        {"depth", "LEVELS", "for ls", .value = &command.depth},
        {"json", NULL, "print JSON", .is_set = &command.json},
        {"config", "FILE", "the config file", .value = &command.config},
        {0},
    };
    const struct usage usage = {synopsis, flags, "'sandpool run --session ID' runs code in it.", starts_a_command};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(buffer_free) struct buffer operands = {0};
    int parsed = options_parse(argc, argv, &usage, &operands, &error);
    int result = parsed == 0 ? perform(&command, &operands, &error) : parsed < 0 ? parsed : 0;
    daemon_free(&command.daemon);
    buffer_free(&command.variables);
    buffer_free(&command.labels);
    return result > 0 ? result : console_exit_code(result, error);
}
