#include "pool/conversation.h"

#include "base/clock.h"
#include "pool/workarounds.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

/* A warden has little to say while it is being sent something. */
enum { MAX_UNREAD = 2 * FRAME_MAX_PAYLOAD };
enum { GRACE_MS = 2000 };

/* The proxy has deadlines of its own, and a link may have to keep its stream alive. */
enum { TEND_MS = 1000 };

void conversation_allow(struct conversation *conversation, int64_t milliseconds)
{
    conversation->deadline = clock_after_ms(milliseconds);
    conversation->had_grace = false;
}

int conversation_fail_protocol(struct conversation *conversation, sandpool_error **error)
{
    conversation->broken = true;
    return fail(error, SANDPOOL_E_SANDBOX,
                "the sandbox %s sent something that its warden never would, and was destroyed; "
                "run again, and check the engine's log if this repeats",
                conversation->link->name);
}

static int fail_lost(struct conversation *conversation, sandpool_error **error)
{
    conversation->broken = true;
    /* Those who want no message may hold the pool's lock, and last words can take a while. */
    if (!error)
        return SANDPOOL_E_SANDBOX;
    const char *words = conversation->link->ops->last_words(conversation->link);
    const char *remedy = conversation->is_set_up ? NULL : workarounds_remedy(words);
    if (*words)
        return fail(error, SANDPOOL_E_SANDBOX, "the sandbox %s %s: %.*s%s%s", conversation->link->name,
                    conversation->is_set_up ? "was lost" : "did not start", (int)strcspn(words, "\n"), words,
                    remedy ? "; " : "", remedy ? remedy : "");
    if (!conversation->is_set_up)
        return fail(error, SANDPOOL_E_SANDBOX,
                    "the sandbox %s did not start: it ended without a word; check the engine's log and the profile's "
                    "limits, and under gVisor set the profile's 'runtime'",
                    conversation->link->name);
    return fail(error, SANDPOOL_E_SANDBOX,
                "the sandbox %s was lost: its container was killed or ran out of memory, or the engine stopped; "
                "run again, and check the engine's log if this repeats",
                conversation->link->name);
}

/* Sends and receives what can be without waiting. Gives 1 if anything moved. */
static int transfer(struct conversation *conversation, sandpool_error **error)
{
    struct link *link = conversation->link;
    struct buffer *outbox = &conversation->outbox;
    char *room = inbox_reserve(&conversation->inbox, FRAME_CHUNK);
    if (!room || outbox->failed) {
        conversation->broken = true;
        return fail_memory(error);
    }
    if (conversation->inbox.bytes.size > MAX_UNREAD)
        return conversation_fail_protocol(conversation, error);
    ssize_t sent = outbox->size ? link->ops->send(link, outbox->data, outbox->size) : 0;
    /* Always read too: Podman takes no input while its output is unread. */
    ssize_t got = link->ops->receive(link, room, FRAME_CHUNK);
    if (got < 0 || (sent < 0 && got == 0))
        return fail_lost(conversation, error);
    buffer_drop_front(outbox, sent > 0 ? (size_t)sent : 0);
    buffer_commit(&conversation->inbox.bytes, (size_t)got);
    return sent > 0 || got > 0;
}

static int advance(struct conversation *conversation, int cancel_fd, sandpool_error **error)
{
    int moved = transfer(conversation, error);
    TRY(moved);
    /* It may be this process that stood still, as under Ctrl-Z, with the answer waiting. */
    if (clock_now() >= conversation->deadline && !conversation->had_grace) {
        conversation_allow(conversation, GRACE_MS);
        conversation->had_grace = true;
    }
    if (clock_now() >= conversation->deadline) {
        conversation->broken = true;
        return fail(error, SANDPOOL_E_SANDBOX,
                    "the sandbox %s stopped answering, and was destroyed; run again, and check the "
                    "host's load if this repeats",
                    conversation->link->name);
    }
    struct pollfd polls[2 + TUNNELS] = {
        {.fd = conversation->link->fd, .events = conversation->outbox.size ? POLLIN | POLLOUT : POLLIN},
        {.fd = cancel_fd, .events = POLLIN},
    };
    int timeout_ms = moved ? 0 : MIN(clock_ms_until(conversation->deadline), TEND_MS);
    if (conversation->proxy) {
        egress_prepare(conversation->proxy, polls + 2);
        poll(polls, COUNT(polls), timeout_ms);
        egress_tend(conversation->proxy, polls + 2);
    } else {
        poll(polls, 2, timeout_ms);
    }
    return polls[1].revents ? fail_cancelled(error) : 0;
}

int conversation_receive(struct conversation *conversation, int cancel_fd, struct frame *frame, sandpool_error **error)
{
    for (;;) {
        int taken = inbox_take(&conversation->inbox, frame);
        if (taken != 0)
            return taken > 0 ? 0 : conversation_fail_protocol(conversation, error);
        TRY(advance(conversation, cancel_fd, error));
    }
}

int conversation_try_receive(struct conversation *conversation, struct frame *frame)
{
    TRY(transfer(conversation, NULL));
    int taken = inbox_take(&conversation->inbox, frame);
    return taken < 0 ? conversation_fail_protocol(conversation, NULL) : taken;
}

int conversation_read_done(struct conversation *conversation, struct frame frame, sandpool_error **error)
{
    uint64_t failure = frame_number(&frame);
    frame_text(&frame);
    if (frame.type != FRAME_DONE || !frame_complete(&frame) || failure > UINT8_MAX)
        return conversation_fail_protocol(conversation, error);
    return (int)failure;
}

int conversation_receive_done(struct conversation *conversation, int cancel_fd, sandpool_error **error)
{
    struct frame frame;
    TRY(conversation_receive(conversation, cancel_fd, &frame, error));
    return conversation_read_done(conversation, frame, error);
}

int conversation_send_data(struct conversation *conversation, const char *bytes, size_t size, int64_t patience_ms,
                           sandpool_error **error)
{
    conversation_allow(conversation, patience_ms);
    for (size_t at = 0; at < size; at += FRAME_CHUNK) {
        frame_write(&conversation->outbox, FRAME_DATA, bytes + at, MIN(size - at, FRAME_CHUNK));
        if (conversation->outbox.size >= FRAME_CHUNK)
            TRY(conversation_flush(conversation, error));
        conversation_allow(conversation, patience_ms);
    }
    return 0;
}

int conversation_flush(struct conversation *conversation, sandpool_error **error)
{
    while (conversation->outbox.size > 0 || conversation->outbox.failed)
        TRY(advance(conversation, -1, error));
    return 0;
}

void conversation_end(struct conversation *conversation)
{
    if (conversation->link)
        conversation->link->ops->destroy(conversation->link);
    buffer_free(&conversation->inbox.bytes);
    buffer_free(&conversation->outbox);
    conversation->link = NULL;
}
