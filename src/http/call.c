#include "http/call.h"

#include "base/text.h"
#include "base/units.h"
#include "run/request.h"

#include <sys/epoll.h>

struct match {
    const char *session, *number, *name, *path;
};

static bool matches(const char *pattern, const char *url, struct match *match)
{
    while (*pattern) {
        if (text_starts_with(pattern, "{path") || (text_equal(pattern, "/{path?}") && !*url)) {
            match->path = url;
            return *url || strchr(pattern, '?');
        }
        bool is_number = text_starts_with(pattern, "{number}");
        size_t length = is_number ? strspn(url, "0123456789") : strcspn(url, "/");
        if (*pattern == '{' && length > 0) {
            *(is_number ? &match->number : text_starts_with(pattern, "{name}") ? &match->name : &match->session) = url;
            pattern = strchr(pattern, '}') + 1;
            url += length;
        } else if (*pattern++ != *url++) {
            return false;
        }
    }
    return !*url;
}

void call_find_route(struct call *call, const struct route *const *tables)
{
    const char *method = call->head->method;
    for (; *tables; tables++) {
        for (const struct route *route = *tables; route->method; route++) {
            struct match match = {"", "", "", NULL};
            if (route->takes ? !route->takes(call) : !matches(route->pattern, call->head->url, &match))
                continue;
            if (!route->takes && !text_equal(route->method, method) &&
                !(route->access == ACCESS_PUBLIC && text_equal(method, "HEAD"))) {
                buffer_append_listed(&call->allowed, route->method);
                continue;
            }
            snprintf(call->session, sizeof call->session, "%.*s", (int)strcspn(match.session, "/"), match.session);
            snprintf(call->name, sizeof call->name, "%.*s", (int)strcspn(match.name, "/"), match.name);
            call->number = strtoull(match.number, NULL, 10);
            call->path = match.path;
            call->route = route;
            return;
        }
    }
}

const char *call_header(const struct call *call, const char *name)
{
    return exchange_header(call->exchange, name);
}

const char *bearer_token(const char *authorization)
{
    return strncasecmp(authorization, "Bearer ", 7) == 0 ? authorization + 7 + strspn(authorization + 7, " ") : "";
}

const char *call_bearer(const struct call *call)
{
    return bearer_token(call_header(call, MHD_HTTP_HEADER_AUTHORIZATION));
}

const char *call_parameter(const struct call *call, const char *name)
{
    return exchange_parameter(call->exchange, name);
}

int call_number_parameter(const struct call *call, const char *name, uint64_t *value, sandpool_error **error)
{
    const char *text = call_parameter(call, name);
    if (text[strspn(text, "0123456789")] || strlen(text) > 18)
        return fail(error, SANDPOOL_E_INVALID, "'%s' in the query must be a whole number from 0, not '%.40s'", name,
                    text);
    *value = *text ? strtoull(text, NULL, 10) : *value;
    return 0;
}

int call_flag_parameter(const struct call *call, const char *name, bool *value, sandpool_error **error)
{
    const char *text = call_parameter(call, name);
    if (*text && strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
        return fail(error, SANDPOOL_E_INVALID, "'%s' in the query must be true or false, not '%.40s'", name, text);
    *value = *text ? strcasecmp(text, "true") == 0 : *value;
    return 0;
}

ssize_t call_read(struct call *call, const void **bytes, sandpool_error **error)
{
    ssize_t size = exchange_read(call->exchange, bytes);
    if (size < 0)
        return fail(error, SANDPOOL_E_CANCELLED, "the client went away before the end of its request");
    call->received += (uint64_t)size;
    return size;
}

int call_read_json(struct call *call, sandpool_error **error)
{
    const void *bytes = NULL;
    for (ssize_t size = 0; call->head->announced_size <= BODY_MAX_BYTES;) {
        if ((size = call_read(call, &bytes, error)) <= 0)
            return (int)size;
        if (call->received > BODY_MAX_BYTES)
            break;
        TRY(clients_hold_body(call->clients, call->head->claim, (size_t)size, call->config->tenant_count, error));
        TRY(body_feed(&call->body, bytes, (size_t)size, error));
    }
    return fail(error, SANDPOOL_E_LIMIT, "the body is larger than %s, which is the limit; put large files in a session",
                show_size(BODY_MAX_BYTES).text);
}

int call_refuse(struct call *call, unsigned status, const char *name, const char *detail, sandpool_error **error)
{
    call->refusal = status;
    return fail_named(error, SANDPOOL_E_INVALID, name, "%s", detail);
}

int call_claim_stream(struct call *call, sandpool_error **error)
{
    return clients_claim(call->clients, call->head->claim, CLAIM_STREAM, call->tenant, call->config->tenant_count,
                         error);
}

int call_new_request(const struct call *call, sandpool_request **request, sandpool_error **error)
{
    TRY(sandpool_request_new(request, error));
    (*request)->tenant = call->tenant;
    TRY(request_cancel_on(*request, call->stop_fd, EPOLLIN, error));
    return request_cancel_on(*request, call->head->socket, EPOLLRDHUP, error);
}

struct caller call_caller(const struct call *call)
{
    return (struct caller){call->pool, call->tenant, call->session, -1, call->route->method, call->route->pattern};
}

int call_waiting_caller(struct call *call, struct caller *caller, sandpool_error **error)
{
    if (call->cancel_fd < 0 &&
        ((call->cancel_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
         epoll_ctl(call->cancel_fd, EPOLL_CTL_ADD, call->stop_fd, &(struct epoll_event){.events = EPOLLIN}) < 0 ||
         epoll_ctl(call->cancel_fd, EPOLL_CTL_ADD, call->head->socket, &(struct epoll_event){.events = EPOLLRDHUP}) <
             0))
        return fail_errno(error, "cannot serve the request");
    *caller = call_caller(call);
    caller->cancel_fd = call->cancel_fd;
    return 0;
}
