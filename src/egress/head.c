#include "egress/head.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <strings.h>
#include <sys/param.h>

#define SCHEME "http://"

static bool is_for_the_proxy(const char *header)
{
    static const char *const names[] = {"Host:", "Connection:", "Keep-Alive:", "Proxy-"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strncasecmp(header, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static enum head_kind translate(char *head, struct endpoint *wanted, struct buffer *out)
{
    char *lines = NULL;
    char *words = NULL;
    char *first = strtok_r(head, "\r\n", &lines);
    const char *method = first ? strtok_r(first, " ", &words) : NULL;
    const char *target = method ? strtok_r(NULL, " ", &words) : NULL;
    const char *version = target ? strtok_r(NULL, " ", &words) : NULL;
    if (!version || !text_starts_with(version, "HTTP/1."))
        return HEAD_MALFORMED;
    if (text_equal(method, "CONNECT"))
        return endpoint_parse(target, strlen(target), wanted) && wanted->port ? HEAD_CONNECT : HEAD_MALFORMED;
    if (strncasecmp(target, SCHEME, strlen(SCHEME)) != 0)
        return HEAD_MALFORMED;
    const char *authority = target + strlen(SCHEME);
    const char *path = authority + strcspn(authority, "/?");
    const char *user_end = memrchr(authority, '@', (size_t)(path - authority));
    authority = user_end ? user_end + 1 : authority;
    if (!endpoint_parse(authority, (size_t)(path - authority), wanted))
        return HEAD_MALFORMED;
    wanted->port = wanted->port ? wanted->port : 80;
    buffer_printf(out, "%s %s%s %s\r\nHost: %.*s\r\n" HEAD_CLOSING, method, *path == '/' ? "" : "/", path, version,
                  (int)(path - authority), authority);
    for (const char *header = NULL; (header = strtok_r(NULL, "\r\n", &lines));)
        if (!is_for_the_proxy(header))
            buffer_printf(out, "%s\r\n", header);
    buffer_append_text(out, "\r\n");
    return HEAD_PLAIN;
}

enum head_kind head_read(struct buffer *bytes, struct endpoint *wanted)
{
    const char *start = buffer_text(bytes);
    size_t searched = MIN(bytes->size, HEAD_MOST_BYTES);
    const char *end = memmem(start, searched, "\r\n\r\n", 4);
    size_t size = end ? (size_t)(end - start) + 4 : searched;
    /* A NUL comes early in TLS and in SOCKS, whose clients would otherwise wait in vain. */
    if (memchr(start, 0, size) || (!end && size == HEAD_MOST_BYTES))
        return HEAD_MALFORMED;
    if (!end)
        return HEAD_INCOMPLETE;
    AUTO(free_p) char *head = strndup(start, size);
    AUTO(buffer_free) struct buffer out = {0};
    enum head_kind kind = head ? translate(head, wanted, &out) : HEAD_MALFORMED;
    buffer_append(&out, start + size, bytes->size - size);
    buffer_truncate(bytes, 0);
    buffer_append(bytes, out.data, out.size);
    return out.failed || bytes->failed ? HEAD_MALFORMED : kind;
}

size_t head_follow_reply(struct reply_start *reply, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!reply->in_headers && reply->column == strlen("HTTP/1.1 "))
            reply->is_interim = bytes[i] == '1';
        if (bytes[i] != '\n') {
            reply->column++;
            continue;
        }
        if (!reply->is_interim)
            return i + 1;
        reply->in_headers = reply->column > 1;
        reply->column = 0;
    }
    return 0;
}
