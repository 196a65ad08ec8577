#include "base/upgrade.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>
#include <sys/param.h>

enum { REPLY_TIMEOUT_MS = 120000, ERROR_BODY_TIMEOUT_MS = 1000, MAX_REPLY = 64 << 10 };

struct patience {
    int64_t deadline;
    int cancel_fd;
};

static ssize_t outcome(CURLcode code, size_t moved)
{
    return code == CURLE_AGAIN ? 0 : code == CURLE_OK && moved > 0 ? (ssize_t)moved : -1;
}

static ssize_t receive_raw(struct upgrade *upgrade, char *bytes, size_t size)
{
    size_t got = 0;
    CURLcode code = curl_easy_recv(upgrade->connection, bytes, size, &got);
    return outcome(code, got);
}

ssize_t upgrade_send(struct upgrade *upgrade, const char *bytes, size_t size)
{
    size_t sent = 0;
    CURLcode code = curl_easy_send(upgrade->connection, bytes, size, &sent);
    return outcome(code, sent);
}

static bool await(const struct upgrade *upgrade, short event, struct patience patience)
{
    struct pollfd polls[] = {{.fd = upgrade->fd, .events = event}, {.fd = patience.cancel_fd, .events = POLLIN}};
    poll(polls, COUNT(polls), clock_ms_until(patience.deadline));
    return clock_now() < patience.deadline && !polls[1].revents;
}

static bool send_request(struct upgrade *upgrade, struct buffer *request, struct patience patience)
{
    while (request->size > 0 && !request->failed) {
        ssize_t sent = upgrade_send(upgrade, request->data, request->size);
        if (sent < 0 || (sent == 0 && !await(upgrade, POLLOUT, patience)))
            return false;
        buffer_drop_front(request, (size_t)sent);
    }
    return !request->failed;
}

/* Reads into `early` until that holds `mark`. */
static bool receive_until(struct upgrade *upgrade, const char *mark, struct patience patience)
{
    while (!strstr(buffer_text(&upgrade->early), mark)) {
        char bytes[4096];
        ssize_t got = receive_raw(upgrade, bytes, sizeof bytes);
        if (got < 0 || upgrade->early.size > MAX_REPLY || upgrade->early.failed ||
            (got == 0 && !await(upgrade, POLLIN, patience)))
            return false;
        buffer_append(&upgrade->early, bytes, (size_t)got);
    }
    return true;
}

bool upgrade_open(struct upgrade *upgrade, struct buffer *request, int cancel_fd, struct http_reply *reply)
{
    struct patience patience = {clock_after_ms(REPLY_TIMEOUT_MS), cancel_fd};
    curl_easy_getinfo(upgrade->connection, CURLINFO_ACTIVESOCKET, &upgrade->fd);
    if (!send_request(upgrade, request, patience) || !receive_until(upgrade, "\r\n\r\n", patience) ||
        !text_starts_with(upgrade->early.data, "HTTP/1."))
        return false;
    const char *head = upgrade->early.data;
    const char *end = strstr(head, "\r\n\r\n");
    reply->status = strtol(head + strcspn(head, " "), NULL, 10);
    for (const char *line = head; line < end; line += strcspn(line, "\n") + 1)
        http_reply_add_header(reply, line, strcspn(line, "\n"));
    buffer_drop_front(&upgrade->early, (size_t)(end - head) + 4);
    if (reply->status == 101 || reply->status == 200)
        return true;
    receive_until(upgrade, "}\n", (struct patience){clock_after_ms(ERROR_BODY_TIMEOUT_MS), cancel_fd});
    const char *object = strchr(buffer_text(&upgrade->early), '{');
    reply->json = object ? json_tokener_parse(object) : NULL;
    buffer_append_text(&reply->body, buffer_text(&upgrade->early));
    return true;
}

ssize_t upgrade_receive(struct upgrade *upgrade, unpack_fn *unpack, void *context, char *bytes, size_t size)
{
    /* Bounded, so that a flood on stderr cannot keep the caller from its deadline. */
    for (int rounds = 0; rounds < 64; rounds++) {
        ssize_t got = (ssize_t)MIN(upgrade->early.size, size);
        if (got > 0) {
            memcpy(bytes, upgrade->early.data, (size_t)got);
            buffer_drop_front(&upgrade->early, (size_t)got);
        } else if ((got = receive_raw(upgrade, bytes, size)) <= 0) {
            return got;
        }
        ssize_t kept = unpack ? unpack(context, bytes, (size_t)got) : got;
        if (kept != 0)
            return kept;
    }
    return 0;
}

void upgrade_close(struct upgrade *upgrade)
{
    curl_easy_cleanup(TAKE(upgrade->connection));
    buffer_free(&upgrade->early);
}
