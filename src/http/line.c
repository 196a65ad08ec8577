#include "http/line.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"

#include <sys/param.h>

static bool is_of(const struct ticket *ticket, const struct ticket *other)
{
    return text_equal(ticket->tenant.text, other->tenant.text);
}

static void call_up(struct line *line, struct ticket *ticket)
{
    ticket->state = TICKET_CALLED;
    ticket->next = line->called;
    line->called = ticket;
}

static int take_ticket(struct call *call, int64_t most, int64_t patience_ms, sandpool_error **error)
{
    struct line *line = call->line;
    struct ticket *ticket = call->head->ticket;
    int64_t called = 0;
    uint64_t bytes = 0;
    *ticket = (struct ticket){.exchange = call->exchange,
                              .tenant = tenant_name_of(call->tenant),
                              .since = clock_now(),
                              .until = clock_after_ms(patience_ms),
                              .body_bytes = call->received};
    HOLD(&line->lock);
    for (const struct ticket *each = line->called; each; each = each->next)
        called += is_of(each, ticket);
    if (called < most) {
        call_up(line, ticket);
        return 1;
    }
    struct ticket **end = &line->waiting;
    for (; *end; end = &(*end)->next)
        bytes += is_of(*end, ticket) ? (*end)->body_bytes : 0;
    if (line->is_closed || bytes > (uint64_t)call->clients->capacity.body_bytes / MAX(call->config->tenant_count, 1))
        return fail(error, SANDPOOL_E_BUSY,
                    "the requests that wait take all the memory that they may; try again shortly");
    TRY(call_claim_stream(call, error));
    exchange_hold(call->exchange);
    ticket->state = TICKET_WAITING;
    ticket->body = call->body;
    call->body = (struct json_body){0};
    call->is_in_line = true;
    *end = ticket;
    return 0;
}

int line_wait(struct call *call, int64_t most, int64_t patience_ms, sandpool_error **error)
{
    const struct ticket *ticket = call->head->ticket;
    if (ticket->state == TICKET_EXPIRED)
        return fail(error, SANDPOOL_E_BUSY, "no sandbox came free within %s; try again, or raise pool.max",
                    show_duration((clock_now() - ticket->since) / 1000).text);
    return ticket->state == TICKET_CALLED ? 1 : take_ticket(call, most, patience_ms, error);
}

bool line_resume(struct call *call)
{
    struct ticket *ticket = call->head->ticket;
    call->body = ticket->body;
    ticket->body = (struct json_body){0};
    return ticket->state != TICKET_NONE;
}

void line_leave(struct call *call)
{
    struct line *line = call->line;
    struct ticket *ticket = call->head->ticket;
    /* The ticket of one that waits may be another thread's by now. */
    if (call->is_in_line || ticket->state != TICKET_CALLED)
        return;
    HOLD(&line->lock);
    struct ticket **link = &line->called;
    while (*link != ticket)
        link = &(*link)->next;
    *link = ticket->next;
    for (link = &line->waiting; *link && !is_of(*link, ticket);)
        link = &(*link)->next;
    struct ticket *next = *link;
    if (!next)
        return;
    *link = next->next;
    call_up(line, next);
    exchange_serve_again(next->exchange);
}

void line_expire(struct line *line, bool closes)
{
    HOLD(&line->lock);
    line->is_closed |= closes;
    for (struct ticket **link = &line->waiting; *link;) {
        struct ticket *ticket = *link;
        if (!closes && clock_now() < ticket->until) {
            link = &ticket->next;
            continue;
        }
        *link = ticket->next;
        ticket->state = TICKET_EXPIRED;
        exchange_serve_again(ticket->exchange);
    }
}
