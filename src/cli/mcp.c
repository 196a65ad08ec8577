/* sandpool mcp: MCP on stdio, with a pool of its own or through a daemon. Each request has a thread. */
#include "front/mcp/batch.h"

#include "base/environment.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "client/client.h"
#include "http/body.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { MOST_CALLS = 64 };

struct stdio_server {
    struct mcp mcp; /* first, so that it leads to the whole; with no pool where there is a daemon */
    sandpool_config *config;
    struct daemon daemon;
    pthread_mutex_t output_lock;
    pthread_mutex_t ending_lock; /* guards `last_thread` until `calls` is 0 */
    struct ended_thread last_thread;
    atomic_uint calls;
    int signals;
};

struct stdio_call {
    struct stdio_server *server;
    struct mcp_call call;
    struct buffer answer;
    struct json_writer json;
};

static void server_free(struct stdio_server *server)
{
    if (server->mcp.pool)
        pool_stop_starting(server->mcp.pool);
    while (server->calls > 0)
        poll(NULL, 0, 5);
    thread_join_ended(server->last_thread);
    sandpool_pool_close(server->mcp.pool);
    sandpool_config_free(server->config);
    daemon_free(&server->daemon);
    close_p(&server->signals);
}

static void call_free(struct stdio_call *own)
{
    if (own->json.stream)
        fclose(own->json.stream);
    buffer_free(&own->answer);
    json_object_put(own->call.message);
    sandpool_request_free(own->call.request);
    free(own);
}

DEFINE_RELEASE(struct stdio_call, call_free)

static void send_answer(struct stdio_call *own)
{
    fputc('\n', own->json.stream);
    if (!json_finish(&own->json) || is_cancelled(own->call.request->watch.cancel_fd))
        return;
    HOLD(&own->server->output_lock);
    fwrite(own->answer.data, 1, own->answer.size, stdout);
    fflush(stdout);
}

static int pass_on(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json)
{
    json_object *message = call->message;
    AUTO(buffer_free) struct buffer body = {0};
    buffer_append_text(&body, json_object_to_json_string(message));
    const char *const values[] = {mcp_version_of(message), json_member_text(message, "method"),
                                  json_member_text(json_member(message, "params", json_type_object), "name")};
    static const char *const names[] = {"MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"};
    char headers[COUNT(names)][128];
    for (size_t i = 0; i < COUNT(names); i++)
        snprintf(headers[i], sizeof headers[i], "%s: %.*s", names[i], (int)strspn(values[i], NAME_LETTERS "-/."),
                 values[i]);
    AUTO(json_object_put_p) json_object *answer = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    const struct daemon_call post = {"POST", "", .body = &body,
                                     .mcp_headers = (const char *[]){headers[0], headers[1], headers[2], NULL},
                                     .watch = &call->request->watch};
    if (daemon_send(&((struct stdio_server *)mcp)->daemon, &post, &answer, &error) < 0)
        return mcp_refuse(message, MCP_INTERNAL_ERROR, sandpool_error_message(error), json);
    json_put_literal(json, NULL, json_object_to_json_string_ext(answer, JSON_C_TO_STRING_NOSLASHESCAPE));
    return (int)json_member_integer(json_member(answer, "error", json_type_object), "code", 0);
}

static int refuse_for_room(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json)
{
    (void)mcp;
    return mcp_refuse(call->message, MCP_INTERNAL_ERROR, "too many requests at once", json);
}

static void write_answer(struct stdio_call *own, mcp_answer_fn *answer)
{
    if (mcp_is_batch(own->call.message))
        mcp_answer_batch(&own->server->mcp, &own->call, answer, &own->json, &own->answer);
    else
        answer(&own->server->mcp, &own->call, &own->json);
}

static void serve_call(struct stdio_call *own)
{
    struct stdio_server *server = own->server;
    write_answer(own, server->mcp.pool ? mcp_answer : pass_on);
    mcp_leave(&server->mcp, &own->call);
    send_answer(own);
    call_free(own);
}

static void *serve_call_and_end(void *context)
{
    struct stdio_server *server = ((struct stdio_call *)context)->server;
    serve_call(context);
    pthread_mutex_lock(&server->ending_lock);
    struct ended_thread before = thread_note_end(&server->last_thread);
    pthread_mutex_unlock(&server->ending_lock);
    server->calls--;
    thread_join_ended(before);
    return NULL;
}

static int take_message(struct stdio_server *server, struct json_body *line, sandpool_error **fault,
                        sandpool_error **error)
{
    if (!*fault)
        body_end(line, fault);
    AUTO(call_free_p) struct stdio_call *own = calloc(1, sizeof *own);
    if (!own || !(own->json.stream = buffer_stream(&own->answer)))
        return fail_memory(error);
    own->server = server;
    own->call = (struct mcp_call){.message = *fault ? NULL : TAKE(line->value), .connection = "stdio"};
    TRY(sandpool_request_new(&own->call.request, error));
    TRY(request_cancel_on(own->call.request, server->signals, EPOLLIN, error));
    if (mcp_notice(&server->mcp, &own->call))
        return 0;
    if (*fault || server->calls >= MOST_CALLS) {
        if (*fault)
            mcp_refuse(NULL, MCP_PARSE_ERROR, sandpool_error_message(*fault), &own->json);
        else
            write_answer(own, refuse_for_room);
        send_answer(own);
        return 0;
    }
    mcp_enter(&server->mcp, &own->call);
    server->calls++;
    struct stdio_call *handed = TAKE(own);
    if (pthread_create(&(pthread_t){0}, NULL, serve_call_and_end, handed) != 0) {
        serve_call(handed);
        server->calls--;
    }
    return 0;
}

/* Requests that are under way at the end of the input still get their answers. A signal cancels them. */
static int read_messages(struct stdio_server *server, sandpool_error **error)
{
    AUTO(body_free) struct json_body line = {0};
    AUTO(sandpool_error_free_p) sandpool_error *fault = NULL;
    struct pollfd polls[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = server->signals, .events = POLLIN}};
    size_t line_size = 0;
    bool is_blank = true;
    char piece[64 << 10];
    for (ssize_t got = 0; poll(polls, COUNT(polls), -1) > 0 && !polls[1].revents &&
                          (got = read(STDIN_FILENO, piece, sizeof piece)) > 0;) {
        for (const char *next = piece, *end = NULL; next < piece + got; next = end + 1) {
            const char *newline = memchr(next, '\n', (size_t)(piece + got - next));
            end = newline ? newline : piece + got;
            if ((line_size += (size_t)(end - next)) > BODY_MAX_BYTES)
                error_set(&fault, SANDPOOL_E_LIMIT, "a message may be 64 MiB long");
            for (const char *byte = next; is_blank && byte < end; byte++)
                is_blank = *byte == ' ' || *byte == '\t' || *byte == '\r';
            if (!fault && end > next)
                body_feed(&line, next, (size_t)(end - next), &fault);
            if (!newline)
                break;
            if (!is_blank)
                TRY(take_message(server, &line, &fault, error));
            body_free(&line);
            sandpool_error_free(TAKE(fault));
            line_size = 0;
            is_blank = true;
        }
    }
    if (!is_blank && !is_cancelled(server->signals))
        TRY(take_message(server, &line, &fault, error));
    while (server->calls > 0 && !is_cancelled(server->signals))
        poll(NULL, 0, 5);
    return 0;
}

static int serve(struct stdio_server *server, const char *config_path, sandpool_error **error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    if ((server->signals = signalfd(-1, &signals, SFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot watch for signals");
    if (environment_value("SANDPOOL_URL")) {
        if (server->mcp.profile)
            return fail(error, SANDPOOL_E_INVALID,
                        "through a daemon the profile is the tenant's default; leave --profile out");
        TRY(daemon_locate(config_path, &server->daemon, error));
    } else {
        TRY(console_load_config(config_path, &server->config, error));
        TRY(config_need_profile(server->config, server->mcp.profile, &(const struct profile *){NULL}, error));
        /* A desktop client starts this whether or not it will be used. */
        for (size_t i = 0; i < server->config->profile_count; i++)
            server->config->profiles[i].pool.min = 0;
        TRY(sandpool_pool_open(server->config, &server->mcp.pool, error));
        TRY(pool_warm(server->mcp.pool, &(struct warm_options){.report = console_progress}, error));
    }
    return read_messages(server, error);
}

int command_mcp(int argc, char **argv)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(server_free)
    struct stdio_server server = {.mcp.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .output_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .ending_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .signals = -1};
    const char *config = NULL;
    const struct flag flags[] = {
        {"profile", "NAME", "the profile that code runs in", .value = &server.mcp.profile},
        {"config", "FILE", "the config file", .value = &config},
        {0},
    };
    const struct usage usage = {"sandpool mcp [OPTION...]\n\nServes the Model Context Protocol on stdin and stdout.",
                                flags, .notes = "With SANDPOOL_URL it passes each request on to that daemon."};
    int result = options_parse(argc, argv, &usage, NULL, &error);
    if (result == 0)
        result = serve(&server, config, &error);
    return console_exit_code(result, error);
}
