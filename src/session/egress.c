#include "session/egress.h"

#include "session/records.h"

enum { WINDOW = 512 << 10 };

struct gateway {
    struct task task;
    struct session *session; /* which ends its tasks before itself */
    struct channel *channel;
    struct egress_proxy *proxy;
    struct inbox unsent;
};

static int record_connection(void *context, const struct egress_event *event)
{
    const struct session *session = context;
    const struct caller caller = session_as_caller(session);
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, event->is_end ? "connection_end" : "connection");
    if (!json)
        return SANDPOOL_E_SYSTEM;
    json_put_text(json, "id", NULL);
    session_put_origin(session, json);
    record_put_connection(session->pool, session->access.profile, event, json);
    return pool_record(session->pool, caller.tenant, &record, NULL);
}

static void prepare(struct task *task, struct buffer *polls)
{
    struct pollfd own[TUNNELS];
    egress_prepare(((struct gateway *)task)->proxy, own);
    buffer_append(polls, own, sizeof own);
}

static bool tend(struct task *task, const struct pollfd *polls)
{
    struct gateway *gateway = (struct gateway *)task;
    struct frame frame;
    int taken = 0;
    channel_set_waker(gateway->channel, CHANNEL_READER, task_waker(task));
    channel_set_waker(gateway->channel, CHANNEL_WRITER, task_waker(task));
    egress_tend(gateway->proxy, polls);
    while ((taken = channel_take(gateway->channel, &frame, NULL)) > 0)
        if (frame.type != FRAME_TUNNEL || !egress_receive(gateway->proxy, frame))
            return channel_fail_protocol(gateway->channel, NULL) == 0;
    while (!gateway->unsent.bytes.failed && channel_room(gateway->channel) > 0 &&
           inbox_take(&gateway->unsent, &frame) > 0)
        channel_send(gateway->channel, (enum channel_word)frame.type, frame.bytes, frame.size, NULL);
    return taken == 0 && inbox_reserve(&gateway->unsent, 0);
}

static void end(struct task *task)
{
    struct gateway *gateway = (struct gateway *)task;
    channel_close(gateway->channel);
    if (gateway->proxy)
        egress_close(gateway->proxy);
    buffer_free(&gateway->unsent.bytes);
    free(gateway);
}

static int start(struct gateway *gateway, sandpool_error **error)
{
    struct session *session = gateway->session;
    AUTO(buffer_free) struct buffer request = {0};
    frame_end(&request, word_begin(&request, CHANNEL_EGRESS));
    gateway->proxy = egress_open(&session->access.profile->egress, (struct egress_log){record_connection, session},
                                 &gateway->unsent.bytes);
    if (!gateway->proxy)
        return fail_memory(error);
    TRY(channel_open(&session->access, &request, WINDOW, &gateway->channel, error));
    return session_pump_locked(session, &gateway->task, error);
}

int session_start_egress(struct session *session, sandpool_error **error)
{
    if (session->access.profile->egress.count == 0 || session->has_egress)
        return 0;
    struct gateway *gateway = malloc(sizeof *gateway);
    if (!gateway)
        return fail_memory(error);
    *gateway = (struct gateway){{prepare, tend, .end = end}, .session = session};
    int result = start(gateway, error);
    if (result < 0)
        end(&gateway->task);
    session->has_egress = result == 0;
    return result;
}
