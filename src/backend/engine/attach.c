#include "backend/engine/attach.h"

#include "backend/backend.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"

#include <poll.h>
#include <sys/param.h>

enum {
    REPLY_TIMEOUT_MS = 120000,
    ERROR_BODY_TIMEOUT_MS = 1000,
    MAX_REPLY = 64 << 10,

    STDOUT_STREAM = 1
};

static ssize_t outcome(CURLcode code, size_t moved)
{
    return code == CURLE_AGAIN ? 0 : code == CURLE_OK && moved > 0 ? (ssize_t)moved : -1;
}

static ssize_t receive_raw(struct attachment *attachment, char *bytes, size_t size)
{
    size_t got = 0;
    CURLcode code = curl_easy_recv(attachment->connection, bytes, size, &got);
    return outcome(code, got);
}

ssize_t attach_send(struct attachment *attachment, const char *bytes, size_t size)
{
    size_t sent = 0;
    CURLcode code = curl_easy_send(attachment->connection, bytes, size, &sent);
    return outcome(code, sent);
}

static bool await(const struct attachment *attachment, short event, int64_t deadline)
{
    struct pollfd polls[] = {{.fd = attachment->fd, .events = event}, {.fd = attachment->cancel_fd, .events = POLLIN}};
    poll(polls, COUNT(polls), clock_ms_until(deadline));
    return clock_now() < deadline && !polls[1].revents;
}

static bool send_request(struct attachment *attachment, const struct container *container, int64_t deadline)
{
    const struct engine *engine = container->engine;
    AUTO(buffer_free) struct buffer request = {0};
    /* Without the empty detachKeys, Podman ends the stream at a certain pair of bytes. */
    buffer_printf(&request,
                  "POST /v1.%d/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
                  "Host: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
                  engine->minor_version, container->name, path_leaf(engine->origin));
    while (request.size > 0) {
        ssize_t sent = attach_send(attachment, request.data, request.size);
        if (sent < 0 || (sent == 0 && !await(attachment, POLLOUT, deadline)))
            return false;
        buffer_drop_front(&request, (size_t)sent);
    }
    return !request.failed;
}

/* Reads into `early` until that holds `mark`. */
static bool receive_until(struct attachment *attachment, const char *mark, int64_t deadline)
{
    while (!strstr(buffer_text(&attachment->early), mark)) {
        char bytes[4096];
        ssize_t got = receive_raw(attachment, bytes, sizeof bytes);
        if (got < 0 || attachment->early.size > MAX_REPLY || (got == 0 && !await(attachment, POLLIN, deadline)))
            return false;
        buffer_append(&attachment->early, bytes, (size_t)got);
    }
    return true;
}

/* Podman creates the container on attach, so this is where it reports a bad mount or limit. */
static int fail_refused(struct attachment *attachment, const struct engine *engine, long status, sandpool_error **error)
{
    receive_until(attachment, "}\n", clock_after_ms(ERROR_BODY_TIMEOUT_MS));
    const char *object = strchr(buffer_text(&attachment->early), '{');
    AUTO(api_reply_free)
    struct api_reply reply = {.status = status, .json = object ? json_tokener_parse(object) : NULL};
    buffer_append_text(&reply.body, buffer_text(&attachment->early));
    api_check(engine, &reply, "start the container", error);
    return SANDPOOL_E_ENGINE;
}

int attach_open(struct attachment *attachment, const struct container *container, sandpool_error **error)
{
    TRY(api_connect(container->engine, &attachment->connection, error));
    curl_easy_getinfo(attachment->connection, CURLINFO_ACTIVESOCKET, &attachment->fd);
    attachment->cancel_fd = container->engine->cancel_fd;
    int64_t deadline = clock_after_ms(REPLY_TIMEOUT_MS);
    if (!send_request(attachment, container, deadline) || !receive_until(attachment, "\r\n\r\n", deadline) ||
        !text_starts_with(attachment->early.data, "HTTP/1."))
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s gave no proper reply when attaching to the container; check the engine's log, "
                    "and that any proxy before it passes upgraded connections",
                    engine_name(container->engine));
    const char *head = attachment->early.data;
    long status = strtol(head + strcspn(head, " "), NULL, 10);
    buffer_drop_front(&attachment->early, (size_t)(strstr(head, "\r\n\r\n") - head) + 4);
    if (status == 101 || status == 200)
        return 0;
    return fail_refused(attachment, container->engine, status / 100 == 2 ? 0 : status, error);
}

/* Strips the engine's framing in place, and returns how much of stdout is left at the front. */
static size_t demultiplex(struct attachment *attachment, char *bytes, size_t size)
{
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
    return kept;
}

ssize_t attach_receive(struct attachment *attachment, char *bytes, size_t size)
{
    /* Bounded, so that a flood on stderr cannot keep the caller from its deadline. */
    for (int rounds = 0; rounds < 64; rounds++) {
        ssize_t got = (ssize_t)MIN(attachment->early.size, size);
        if (got > 0) {
            memcpy(bytes, attachment->early.data, (size_t)got);
            buffer_drop_front(&attachment->early, (size_t)got);
        } else if ((got = receive_raw(attachment, bytes, size)) <= 0) {
            return got;
        }
        size_t kept = demultiplex(attachment, bytes, (size_t)got);
        if (kept > 0)
            return (ssize_t)kept;
    }
    return 0;
}

void attach_close(struct attachment *attachment)
{
    curl_easy_cleanup(attachment->connection);
    buffer_free(&attachment->early);
    buffer_free(&attachment->last_words);
    *attachment = (struct attachment){0};
}
