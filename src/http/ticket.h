/* A request's place in a line: see http/line.h. */
#pragma once

#include "config/config.h"
#include "http/body.h"

struct exchange;

enum ticket_state { TICKET_NONE, TICKET_WAITING, TICKET_CALLED, TICKET_EXPIRED };

/* Part of an exchange. Start with a zeroed one. */
struct ticket {
    struct ticket *next;
    struct exchange *exchange;
    enum ticket_state state;
    struct tenant_name tenant;
    int64_t since, until;
    struct json_body body; /* while it waits */
    uint64_t body_bytes;
};
