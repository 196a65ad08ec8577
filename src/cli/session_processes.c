#include "cli/session_processes.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/attach.h"
#include "cli/console.h"
#include "cli/forward.h"
#include "cli/remote.h"

#include <inttypes.h>

struct order {
    const struct session_command *command;
    const sandpool_request *request;
};

static void put_order(struct json_writer *json, const void *context)
{
    const struct order *order = context;
    const struct session_command *command = order->command;
    if (command->count > 1) {
        json_open(json, "argv", '[');
        for (size_t i = 1; i < command->count; i++)
            json_put_text(json, NULL, command->operands[i]);
        json_close(json, ']');
    } else {
        json_put_text(json, "command", "command -v bash >/dev/null && exec bash; exec sh");
    }
    daemon_put_surroundings(order->request, json);
    json_put_text(json, "agent", command->agent);
    json_put_bool(json, "stdin", command->interactive);
    if (order->request->timeout_ms)
        json_put_thousandths(json, "timeout", (uint64_t)order->request->timeout_ms);
    if (command->terminal) {
        unsigned rows = 0;
        unsigned columns = 0;
        attach_measure_terminal(&rows, &columns);
        json_open(json, "terminal", '{');
        json_put_integer(json, "rows", rows);
        json_put_integer(json, "columns", columns);
        json_close(json, '}');
    }
}

static int write_order(const struct session_command *command, struct buffer *body, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    TRY(sandpool_request_new(&request, error));
    TRY(remote_read_surroundings(command->cwd, &command->variables, request, error));
    if (command->timeout && (!parse_duration(command->timeout, &request->timeout_ms) || request->timeout_ms == 0))
        return fail(error, SANDPOOL_E_INVALID, "--timeout: '%.40s' is not a time, such as 30 or 2m", command->timeout);
    return json_compose(body, put_order, &(struct order){command, request}) ? 0 : fail_memory(error);
}

static int start(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    AUTO(buffer_free) struct buffer body = {0};
    TRY(write_order(command, &body, error));
    call.body = &body;
    if (!command->detach)
        return attach_run((struct attachment){&command->daemon, call, 0, command->interactive, command->terminal},
                          error);
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    else
        printf("%" PRId64 "\n", json_member_integer(answer, "number", 0));
    return 0;
}

static int execute(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = start(command, call, &cause);
    const char *name = result < 0 ? sandpool_error_name(cause) : "";
    bool is_missing = text_equal(name, "command_not_found");
    if (!is_missing && !text_equal(name, "command_not_runnable") && !text_equal(name, "rejected"))
        return result < 0 ? fail_with(error, &cause) : result;
    console_say("%s", sandpool_error_message(cause));
    return is_missing ? 127 : 126;
}

static int open_shell(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    struct session_command shell = *command;
    shell.interactive = true;
    shell.terminal |= isatty(STDIN_FILENO);
    return execute(&shell, call, error);
}

static int list(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    json_object *rows = json_member(answer, "processes", json_type_array);
    remote_print_rows(rows, (const char *[]){"number", "pid", "status", "exit_code", "command", NULL}, command->json);
    return 0;
}

struct process_route {
    char text[64];
    int64_t number;
};

static int route_to_process(const struct session_command *command, const char *action, struct process_route *route,
                            sandpool_error **error)
{
    if (!parse_count(command->operands[1], &route->number) || route->number < 1)
        return fail(error, SANDPOOL_E_INVALID, "'%.40s' is not a process's number; 'sandpool session ps' lists them",
                    command->operands[1]);
    snprintf(route->text, sizeof route->text, "/processes/%" PRId64 "%s", route->number, action);
    return 0;
}

static int attach(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    struct process_route route;
    TRY(route_to_process(command, call.route, &route, error));
    call.route = route.text;
    return attach_run(
        (struct attachment){&command->daemon, call, (uint64_t)route.number, command->interactive, command->terminal},
        error);
}

static int wait_for_exit(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *answer = NULL;
    struct process_route route;
    TRY(route_to_process(command, call.route, &route, error));
    call.route = route.text;
    TRY(daemon_send(&command->daemon, &call, &answer, error));
    if (command->json)
        remote_print_json(answer);
    return (int)(json_member_integer(answer, "exit_code", 1) & UINT8_MAX);
}

static void put_signal(struct json_writer *json, const void *name)
{
    json_put_text(json, "signal", name);
}

static int stop(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    struct process_route route;
    bool has_signal = command->count > 2;
    TRY(route_to_process(command, has_signal ? "/signal" : "", &route, error));
    if (has_signal && !json_compose(&body, put_signal, command->operands[2]))
        return fail_memory(error);
    return session_send(
        command, (struct daemon_call){has_signal ? "POST" : "DELETE", route.text, call.session, .body = &body}, error);
}

static int forward(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    int64_t ports[2];
    for (size_t i = 0; i < COUNT(ports); i++) {
        const char *text = command->operands[i + 1 < command->count ? i + 1 : 1];
        if (!parse_count(text, &ports[i]) || ports[i] > UINT16_MAX || ports[0] < 1)
            return fail(error, SANDPOOL_E_INVALID, "'%.40s' is not a port, which is a number from 1 to 65535", text);
    }
    return forward_port(&command->daemon, call.session, (unsigned)ports[0], (unsigned)ports[1], error);
}

const struct action process_actions[] = {
    {"exec", 2, SIZE_MAX, "POST", "/processes", execute},
    {"shell", 1, 1, "POST", "/processes", open_shell},
    {"ps", 1, 1, "GET", "/processes", list},
    {"attach", 2, 2, "GET", "/output", attach},
    {"wait", 2, 2, "POST", "/wait", wait_for_exit},
    {"kill", 2, 3, "DELETE", "", stop},
    {"forward", 2, 3, "GET", "", forward},
    {0},
};
