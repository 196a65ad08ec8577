#include "egress/passage.h"

#include "base/clock.h"
#include "base/text.h"
#include "egress/dial.h"
#include "egress/head.h"

#include <sodium.h>
#include <stdarg.h>

enum {
    ANSWER_MS = 30000,
    LONGEST_CREDENTIALS = 1024,
    NEEDS_CREDENTIALS = 407,
    WRONG_CREDENTIALS = 401 /* from Tinyproxy */
};

__attribute__((format(printf, 2, 3))) static enum passage_state give_up(struct passage *passage, const char *format,
                                                                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(passage->trouble, sizeof passage->trouble, format, arguments);
    va_end(arguments);
    passage_close(passage);
    return PASSAGE_FAILED;
}

/* The file is read each time, so that a new password needs no reload. Gives what is wrong with it, or NULL. */
static const char *add_credentials(struct buffer *request, const char *file)
{
    AUTO(buffer_free) struct buffer text = {0};
    char encoded[sodium_base64_ENCODED_LEN(LONGEST_CREDENTIALS, sodium_base64_VARIANT_ORIGINAL)];
    int result = buffer_read_file(&text, file, LONGEST_CREDENTIALS);
    if (result < 0)
        return strerror(-result);
    text_trim(&text);
    const char *line = buffer_text(&text);
    size_t size = strcspn(line, "\r\n");
    if (!memchr(line, ':', size))
        return "its first line is not USER:PASSWORD";
    buffer_printf(
        request, "Proxy-Authorization: Basic %s\r\n",
        sodium_bin2base64(encoded, sizeof encoded, (const unsigned char *)line, size, sodium_base64_VARIANT_ORIGINAL));
    return NULL;
}

static enum passage_state dial_next(struct passage *passage)
{
    close_p(&passage->awaited);
    passage->stage = PASSAGE_DIALLING;
    passage->deadline = clock_after_ms(DIAL_MS);
    while (passage->awaited < 0 && passage->next_address < passage->proxy_addresses.count)
        passage->awaited =
            dial_begin(&passage->proxy_addresses.addresses[passage->next_address++], passage->proxy_port);
    return passage->awaited >= 0 ? PASSAGE_UNDER_WAY
                                 : give_up(passage, "was not reached, since the upstream proxy %s",
                                           passage->proxy_addresses.count ? "did not answer" : "was not found");
}

enum passage_state passage_begin(struct passage *passage, const struct upstream_proxy *proxy, const char *host,
                                 uint16_t port)
{
    AUTO(buffer_free) struct buffer target = {0};
    *passage = (struct passage){PASSAGE_RESOLVING, .awaited = -1, .proxy_port = proxy->endpoint.port};
    buffer_printf(&target, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    buffer_printf(&passage->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: sandpool\r\n",
                  buffer_text(&target), buffer_text(&target));
    const char *fault = proxy->credentials_file ? add_credentials(&passage->request, proxy->credentials_file) : NULL;
    if (fault)
        return give_up(passage, "was not dialled, since upstream_proxy.credentials_file cannot be used (%s)", fault);
    buffer_append_text(&passage->request, "\r\n");
    if (target.failed || passage->request.failed)
        return give_up(passage, "was not dialled, since memory ran out");
    if (address_parse(proxy->endpoint.host, passage->proxy_addresses.addresses)) {
        passage->proxy_addresses.count = 1;
        return dial_next(passage);
    }
    return (passage->awaited = resolve_begin(&proxy->endpoint)) >= 0
               ? PASSAGE_UNDER_WAY
               : give_up(passage, "was not reached, since the upstream proxy could not be looked up just now");
}

/* A new socket has room for the whole request. */
static enum passage_state ask(struct passage *passage)
{
    const struct buffer *request = &passage->request;
    if (!dial_succeeded(passage->awaited) ||
        send(passage->awaited, request->data, request->size, MSG_NOSIGNAL) != (ssize_t)request->size)
        return dial_next(passage);
    passage->stage = PASSAGE_ASKING;
    passage->deadline = clock_after_ms(ANSWER_MS);
    return PASSAGE_UNDER_WAY;
}

/* 0 for what is not an HTTP reply. */
static long status_of(const char *head)
{
    const char *code = text_starts_with(head, "HTTP/1.") ? strchr(head, ' ') : NULL;
    return code && strspn(code + 1, "0123456789") == 3 ? strtol(code, NULL, 10) : 0;
}

static enum passage_state judge_reply(struct passage *passage)
{
    long status = status_of(buffer_text(&passage->reply));
    if (status / 100 == 2)
        return PASSAGE_OPEN;
    if (status == 0)
        return give_up(passage, "was not reached, since the upstream proxy did not answer in HTTP");
    if (status == NEEDS_CREDENTIALS || status == WRONG_CREDENTIALS)
        return give_up(passage,
                       "was not reached, since the upstream proxy needs %s in upstream_proxy.credentials_file "
                       "(HTTP %ld)",
                       strstr(passage->request.data, "Proxy-Authorization") ? "other credentials" : "credentials",
                       status);
    give_up(passage, "was not reached, since the upstream proxy answered its CONNECT with HTTP %ld", status);
    return PASSAGE_DECLINED;
}

/* Byte by byte, since what follows the head is the host's. */
static enum passage_state read_reply(struct passage *passage)
{
    struct buffer *reply = &passage->reply;
    char byte = 0;
    ssize_t got = 0;
    while (!reply->failed && passage->heard < HEAD_MOST_BYTES && (got = recv(passage->awaited, &byte, 1, 0)) > 0) {
        passage->heard++;
        bool ends_head = byte == '\n' && reply->size > 0 && reply->data[reply->size - 1] == '\n';
        if (ends_head && status_of(reply->data) / 100 != 1)
            return judge_reply(passage);
        if (ends_head)
            buffer_truncate(reply, 0);
        else if (byte != '\r')
            buffer_append(reply, &byte, 1);
    }
    return got < 0 && errno == EAGAIN
               ? PASSAGE_UNDER_WAY
               : give_up(passage, "was not reached, since the upstream proxy did not answer in HTTP");
}

struct pollfd passage_poll(const struct passage *passage)
{
    return (struct pollfd){passage->awaited, passage->stage == PASSAGE_DIALLING ? POLLOUT : POLLIN, 0};
}

enum passage_state passage_advance(struct passage *passage, bool is_ready)
{
    if (!is_ready && (passage->stage == PASSAGE_RESOLVING || clock_now() < passage->deadline))
        return PASSAGE_UNDER_WAY;
    if (passage->stage == PASSAGE_ASKING)
        return is_ready ? read_reply(passage)
                        : give_up(passage, "was not reached, since the upstream proxy gave no answer in 30 s");
    if (passage->stage == PASSAGE_RESOLVING)
        passage->proxy_addresses = resolve_finish(passage->awaited);
    return passage->stage == PASSAGE_DIALLING && is_ready ? ask(passage) : dial_next(passage);
}

int passage_take_socket(struct passage *passage)
{
    int fd = TAKE_FD(passage->awaited);
    passage_close(passage);
    return fd;
}

void passage_close(struct passage *passage)
{
    if (passage->stage != PASSAGE_UNUSED)
        close_p(&passage->awaited);
    passage->stage = PASSAGE_UNUSED;
    buffer_free(&passage->request);
    buffer_free(&passage->reply);
}
