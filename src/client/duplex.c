#include "client/duplex.h"

#include "base/text.h"
#include "config/places.h"

int duplex_open(const struct daemon *daemon, const struct daemon_call *call, struct duplex *duplex,
                sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(http_reply_free) struct http_reply reply = {0};
    const char *address = buffer_text(&daemon->address);
    const char *host = address_socket_path(address) ? "localhost" : strstr(address, "://") + strlen("://");
    CURL *curl = duplex->upgrade.connection = daemon_new_handle(daemon, call);
    if (!curl)
        return fail_memory(error);
    buffer_printf(&request, "%s %s", call->method, host + strcspn(host, "/"));
    daemon_append_target(call, &request);
    buffer_printf(&request, " HTTP/1.1\r\nHost: %.*s\r\nConnection: Upgrade\r\nUpgrade: " DUPLEX_PROTOCOL "\r\n",
                  (int)strcspn(host, "/"), host);
    if (daemon->token.size)
        buffer_printf(&request, "Authorization: Bearer %.*s\r\n", (int)strcspn(daemon->token.data, "\r\n"),
                      daemon->token.data);
    buffer_printf(&request, "Content-Length: %zu\r\n\r\n%s", call->body ? call->body->size : 0,
                  call->body ? buffer_text(call->body) : "");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_OK && !upgrade_open(&duplex->upgrade, &request, -1, &reply))
        code = CURLE_GOT_NOTHING;
    return reply.status == 101 ? 0 : daemon_explain(daemon, curl, code, reply.status, reply.json, error);
}

void duplex_close(struct duplex *duplex)
{
    /* Behind TLS, the daemon would not otherwise notice at once. */
    duplex_write(&duplex->unsent, DUPLEX_CLOSE, "", 0);
    if (duplex->upgrade.connection)
        duplex_send(duplex);
    upgrade_close(&duplex->upgrade);
    buffer_free(&duplex->heard.bytes);
    buffer_free(&duplex->unsent);
}

int duplex_take(struct duplex *duplex, struct frame *frame, sandpool_error **error)
{
    int taken = 0;
    while ((taken = inbox_take(&duplex->heard, frame)) == 0) {
        char *room = inbox_reserve(&duplex->heard, FRAME_CHUNK);
        if (!room || duplex->unsent.failed)
            return fail_memory(error);
        ssize_t got = upgrade_receive(&duplex->upgrade, NULL, NULL, room, FRAME_CHUNK);
        if (got == 0)
            return 0;
        if (got < 0)
            break;
        buffer_commit(&duplex->heard.bytes, (size_t)got);
    }
    return taken > 0 ? 1 : fail(error, SANDPOOL_E_ENGINE, "the connection to the daemon broke off");
}

void duplex_send(struct duplex *duplex)
{
    struct buffer *unsent = &duplex->unsent;
    ssize_t sent = unsent->size ? upgrade_send(&duplex->upgrade, unsent->data, unsent->size) : 0;
    /* A broken connection shows when it is next read. */
    buffer_drop_front(unsent, sent < 0 ? unsent->size : (size_t)sent);
}

struct pollfd duplex_poll(const struct duplex *duplex)
{
    return (struct pollfd){duplex->upgrade.fd, duplex->unsent.size ? POLLIN | POLLOUT : POLLIN, 0};
}

bool duplex_send_from(struct duplex *duplex, int fd)
{
    char piece[FRAME_CHUNK];
    ssize_t got = read(fd, piece, sizeof piece);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    duplex_write(&duplex->unsent, got > 0 ? DUPLEX_DATA : DUPLEX_END, piece, got > 0 ? (size_t)got : 0);
    duplex_send(duplex);
    return got > 0;
}

json_object *duplex_read_json(struct frame frame)
{
    AUTO(free_p) char *text = strndup(frame.bytes, frame.size);
    return text ? json_tokener_parse(text) : NULL;
}
