#include "backend/kubernetes/attach.h"

#include "backend/kubernetes/spec.h"
#include "base/clock.h"
#include "base/text.h"

#include <sodium.h>
#include <sys/param.h>

#define NEWER "v5.channel.k8s.io"
#define OLDER "v4.channel.k8s.io"

/* The kubelet, and load balancers before the server, close a stream that stays silent. */
enum { KEEPALIVE_MS = 30000 };
enum { LONGEST_MESSAGE = 128 << 10 };

/* Gives false once the stream has ended. */
static bool flush(struct pod_stream *stream)
{
    struct buffer *outgoing = &stream->websocket.outgoing;
    size_t done = 0;
    ssize_t sent = 1;
    while (done < outgoing->size &&
           (sent = upgrade_send(&stream->upgrade, outgoing->data + done, outgoing->size - done)) > 0)
        done += (size_t)sent;
    buffer_drop_front(outgoing, done);
    return sent >= 0 && !outgoing->failed;
}

int pod_stream_open(struct pod_stream *stream, struct api api, const char *pod, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(http_reply_free) struct http_reply reply = {0};
    uint8_t nonce[16];
    char key[sodium_base64_ENCODED_LEN(sizeof nonce, sodium_base64_VARIANT_ORIGINAL)];
    randombytes_buf(nonce, sizeof nonce);
    sodium_bin2base64(key, sizeof key, nonce, sizeof nonce, sodium_base64_VARIANT_ORIGINAL);
    buffer_printf(&path, "/%s/attach?container=" WARDEN_CONTAINER "&stdin=true&stdout=true&stderr=true", pod);
    TRY(pods_connect(api, buffer_text(&path), &stream->upgrade.connection, &request, error));
    buffer_printf(&request,
                  "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
                  "Sec-WebSocket-Protocol: " NEWER ", " OLDER "\r\n\r\n",
                  key);
    if (upgrade_open(&stream->upgrade, &request, api.cancel_fd, &reply) && reply.status >= 300)
        return cluster_check(api, &reply, "attach to a pod", error);
    const char *chosen = http_reply_header(&reply, "Sec-WebSocket-Protocol");
    if (reply.status != 101 || (!text_equal(chosen, NEWER) && !text_equal(chosen, OLDER)))
        return fail(error, SANDPOOL_E_ENGINE,
                    "Kubernetes gave no proper reply when attaching to a pod; check that any proxy before the API "
                    "server passes WebSockets");
    randombytes_buf(stream->seal.key, sizeof stream->seal.key);
    websocket_write(&stream->websocket, (const char *)stream->seal.key, sizeof stream->seal.key);
    stream->next_keepalive = clock_after_ms(KEEPALIVE_MS);
    return 0;
}

ssize_t pod_stream_receive(struct pod_stream *stream, char *bytes, size_t size)
{
    ssize_t got = stream->websocket.has_ended
                      ? -1
                      : upgrade_receive(&stream->upgrade, websocket_unpack, &stream->websocket, bytes, size);
    if (got > 0)
        seal_apply(&stream->seal, bytes, (size_t)got);
    if (clock_now() >= stream->next_keepalive) {
        websocket_write(&stream->websocket, "", 0);
        stream->next_keepalive = clock_after_ms(KEEPALIVE_MS);
    }
    return !flush(stream) && got == 0 ? -1 : got;
}

/* Bytes count as sent only once their whole frame has left, since the caller waits to write only while it has some. */
ssize_t pod_stream_send(struct pod_stream *stream, const char *bytes, size_t size)
{
    if (stream->in_flight == 0) {
        stream->in_flight = MIN(size, LONGEST_MESSAGE);
        websocket_write(&stream->websocket, bytes, stream->in_flight);
    }
    if (!flush(stream))
        return -1;
    size_t sent = stream->websocket.outgoing.size == 0 ? stream->in_flight : 0;
    stream->in_flight -= sent;
    return (ssize_t)sent;
}

void pod_stream_close(struct pod_stream *stream)
{
    upgrade_close(&stream->upgrade);
    websocket_free(&stream->websocket);
}
