#include "session/usage.h"

#include "session/find.h"

int session_measure(const struct caller *caller, struct session_usage *usage, sandpool_error **error)
{
    const uint64_t most = UINT64_C(1) << 52;
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    struct frame frame;
    TRY(session_find(caller, &session, error));
    frame_end(&request, word_begin(&request, CHANNEL_USAGE));
    TRY(channel_open(&session->access, &request, FRAME_CHUNK, &channel, error));
    TRY(channel_receive(channel, &frame, error));
    if (!frame_says(&frame, CHANNEL_USAGE)) {
        TRY(channel_read_finish(channel, frame, NULL, error));
        return 0;
    }
    usage->cpu_us = frame_number(&frame) % most;
    usage->memory = frame_number(&frame) % most;
    usage->cache = frame_number(&frame) % most;
    usage->workspace = frame_number(&frame) % most;
    return frame_complete(&frame) ? 1 : channel_fail_protocol(channel, error);
}
