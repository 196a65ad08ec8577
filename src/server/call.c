#include "server/call.h"

#include "run/request.h"

#include <sys/epoll.h>

const char *call_header(const struct call *call, const char *name)
{
    const char *value = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

uint64_t call_announced_size(const struct call *call)
{
    return strtoull(call_header(call, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10);
}

int call_refuse(struct call *call, unsigned status, const char *detail, sandpool_error **error)
{
    call->refusal = status;
    return fail(error, SANDPOOL_E_INVALID, "%s", detail);
}

const char *call_parameter(const struct call *call, const char *name)
{
    const char *value = MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
    return value ? value : "";
}

int call_new_request(const struct call *call, sandpool_request **request, sandpool_error **error)
{
    TRY(sandpool_request_new(request, error));
    (*request)->tenant = call->tenant;
    TRY(request_cancel_on(*request, call->stop_fd, EPOLLIN, error));
    return request_cancel_on(*request, call->socket, EPOLLRDHUP, error);
}
