#include "http/follower.h"

#include "base/clock.h"
#include "http/answer.h"
#include "session/streams.h"

#include <string.h>
#include <sys/param.h>

int follower_fail_deadline(sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_LIMIT, "deadline_exceeded", "the request's timeout has passed");
}

/* Gives whether there was one. */
static bool take_event(struct follower *follower)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    const sandpool_event *event = NULL;
    int result = follower->deadline && clock_now() >= follower->deadline
                     ? follower_fail_deadline(&cause)
                     : stream_take(follower->channel, &event, &cause);
    if (result == 0 && event->kind == SANDPOOL_EVENT_NONE)
        return false;
    follower->has_ended = result < 0 || event->kind == SANDPOOL_EVENT_END;
    follower->translate(follower, result < 0 ? NULL : event, cause);
    return true;
}

static ssize_t read_events(struct source *source, char *bytes, size_t size)
{
    struct follower *follower = (struct follower *)source;
    struct buffer *text = &follower->text;
    size_t filled = 0;
    while (filled < size && !text->failed) {
        while (text->size == 0 && !text->failed && !follower->has_ended && take_event(follower))
            continue;
        size_t piece = MIN(size - filled, text->size - follower->sent);
        if (piece == 0 || text->failed)
            break;
        memcpy(bytes + filled, text->data + follower->sent, piece);
        filled += piece;
        if ((follower->sent += piece) == text->size) {
            buffer_free(text);
            follower->sent = 0;
        }
    }
    return text->failed ? SOURCE_BROKEN : filled == 0 && follower->has_ended ? SOURCE_END : (ssize_t)filled;
}

static void free_follower(struct source *source)
{
    struct follower *follower = (struct follower *)source;
    sandpool_channel_close(follower->channel);
    buffer_free(&follower->text);
    free(follower);
}

int follower_answer(struct call *call, struct follower *follower, sandpool_channel **channel, const char *type,
                    struct stream_order order, sandpool_error **error)
{
    follower->source = (struct source){read_events, free_follower};
    follower->channel = TAKE(*channel);
    int result = stream_wake(follower->channel, (struct waker){exchange_wake, call->exchange}, error);
    if (result < 0) {
        free_follower(&follower->source);
        return result;
    }
    order.source = &follower->source;
    order.wake_at = follower->deadline;
    return answer_stream(call, type, order, error);
}
