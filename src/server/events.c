/* libmicrohttpd pulls a body, and a run pushes its output, so the run gets a thread and writes to a socket pair. */
#include "server/events.h"

#include "base/text.h"
#include "run/request.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

/* Proxies drop a stream that stays silent. */
enum { HEARTBEAT_MS = 15000, BLOCK_SIZE = 64 << 10 };

struct event_run {
    sandpool_pool *pool;
    sandpool_request *request;
    const sandpool_config *config; /* held for the request's tenant, since the run may outlast its call */
    pthread_t thread;
    bool has_thread;
    int reader;
    FILE *writer;
    struct text_decoder decoders[2];
    sandpool_error *failure;
    char tail[2]; /* of what the client has been sent */
};

static void on_started(void *context)
{
    struct event_run *run = context;
    fputs(": started\n\n", run->writer);
    fflush(run->writer);
}

static void on_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct event_run *run = context;
    AUTO(buffer_free) struct buffer text = {0};
    text_decode(&run->decoders[stream == SANDPOOL_STDERR], bytes, size, &text);
    struct json_writer json = {.stream = run->writer};
    fprintf(run->writer, "event: %s\ndata: ", stream == SANDPOOL_STDOUT ? "stdout" : "stderr");
    json_open(&json, NULL, '{');
    json_put_sized_text(&json, "text", text.data, text.size);
    if (text.size != size || memcmp(buffer_text(&text), bytes, size) != 0)
        json_put_base64(&json, "base64", bytes, size);
    json_close(&json, '}');
    fputs("\n\n", run->writer);
    json_finish(&json);
}

static void *run_in_thread(void *context)
{
    struct event_run *run = context;
    sandpool_result *result = NULL;
    if (sandpool_run(run->pool, run->request, &result, &run->failure) == 0) {
        fputs("event: result\ndata: ", run->writer);
        sandpool_result_write_json(result, run->writer, NULL);
        fputs("\n", run->writer);
    }
    sandpool_result_free(result);
    fclose(TAKE(run->writer));
    return NULL;
}

static void join(struct event_run *run)
{
    if (run->has_thread)
        pthread_join(run->thread, NULL);
    run->has_thread = false;
}

static void event_run_free(void *context)
{
    struct event_run *run = context;
    sandpool_request_cancel(run->request);
    close_p(&run->reader);
    join(run);
    if (run->writer)
        fclose(run->writer);
    sandpool_request_free(run->request);
    sandpool_error_free(run->failure);
    config_release(run->config);
    free(run);
}

DEFINE_RELEASE(struct event_run, event_run_free)

static ssize_t read_events(void *context, uint64_t position, char *bytes, size_t size)
{
    (void)position;
    static const char heartbeat[] = {':', '\n', '\n'};
    struct event_run *run = context;
    bool between_events = memcmp(run->tail, "\n\n", 2) == 0 && size >= sizeof heartbeat;
    if (between_events && poll(&(struct pollfd){.fd = run->reader, .events = POLLIN}, 1, HEARTBEAT_MS) == 0) {
        memcpy(bytes, heartbeat, sizeof heartbeat);
        return sizeof heartbeat;
    }
    ssize_t got = TEMP_FAILURE_RETRY(read(run->reader, bytes, size));
    if (got <= 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    run->tail[0] = (char)(got > 1 ? bytes[got - 2] : run->tail[1]);
    run->tail[1] = bytes[got - 1];
    return got;
}

static int start(struct event_run *run, sandpool_error **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot stream the run");
    run->reader = ends[0];
    if (!(run->writer = fdopen(ends[1], "w"))) {
        close(ends[1]);
        return fail_memory(error);
    }
    sandpool_request_on_output(run->request, on_output, run);
    run->request->started = on_started;
    errno = pthread_create(&run->thread, NULL, run_in_thread, run);
    run->has_thread = errno == 0;
    return run->has_thread ? 0 : fail_errno(error, "cannot stream the run");
}

int events_run(struct call *call, sandpool_request *request, sandpool_error **error)
{
    AUTO(event_run_free_p) struct event_run *run = malloc(sizeof *run);
    if (!run) {
        sandpool_request_free(request);
        return fail_memory(error);
    }
    *run = (struct event_run){call->pool, request, config_hold(call->config), .reader = -1};
    TRY(start(run, error));
    if (TEMP_FAILURE_RETRY(recv(run->reader, &(char){0}, 1, MSG_PEEK)) <= 0) {
        join(run);
        return run->failure ? fail_with(error, &run->failure) : fail_memory(error);
    }
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE, read_events, run, event_run_free);
    if (response) {
        run = NULL;
        MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    }
    return answer(call, MHD_HTTP_OK, "text/event-stream", response, error);
}
