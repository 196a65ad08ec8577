#include "backend/engine/attach.h"

#include "backend/backend.h"
#include "base/files.h"

#include <string.h>
#include <sys/param.h>

enum { STDOUT_STREAM = 1 };

int attach_open(struct attachment *attachment, const struct container *container, sandpool_error **error)
{
    const struct engine *engine = container->engine;
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(http_reply_free) struct http_reply reply = {0};
    /* Without the empty detachKeys, Podman ends the stream at a certain pair of bytes. */
    buffer_printf(&request,
                  "POST /v1.%d/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
                  "Host: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
                  engine->minor_version, container->name, path_leaf(engine->origin));
    TRY(api_connect(engine, &attachment->upgrade.connection, error));
    if (!upgrade_open(&attachment->upgrade, &request, engine->cancel_fd, &reply) ||
        (reply.status > 200 && reply.status < 300))
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s gave no proper reply when attaching to the container; check the engine's log, "
                    "and that any proxy before it passes upgraded connections",
                    engine_name(engine));
    /* Podman creates the container on attach, so this is where it reports a bad mount or limit. */
    return reply.status == 101 ? 0 : api_check(engine, &reply, "start the container", error);
}

static ssize_t keep_stdout(void *context, char *bytes, size_t size)
{
    struct attachment *attachment = context;
    size_t kept = 0;
    for (size_t at = 0; at < size;) {
        if (attachment->payload_left == 0) {
            attachment->header[attachment->header_size++] = (uint8_t)bytes[at++];
            if (attachment->header_size == ATTACH_HEADER) {
                memcpy(&attachment->payload_left, attachment->header + 4, sizeof attachment->payload_left);
                attachment->payload_left = be32toh(attachment->payload_left);
                attachment->header_size = 0;
            }
            continue;
        }
        size_t piece = MIN(attachment->payload_left, size - at);
        if (attachment->header[0] <= STDOUT_STREAM) {
            memmove(bytes + kept, bytes + at, piece);
            kept += piece;
        } else {
            link_keep_words(&attachment->last_words, bytes + at, piece);
        }
        attachment->payload_left -= (uint32_t)piece;
        at += piece;
    }
    return (ssize_t)kept;
}

ssize_t attach_receive(struct attachment *attachment, char *bytes, size_t size)
{
    return upgrade_receive(&attachment->upgrade, keep_stdout, attachment, bytes, size);
}

void attach_close(struct attachment *attachment)
{
    upgrade_close(&attachment->upgrade);
    buffer_free(&attachment->last_words);
}
