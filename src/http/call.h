/* One HTTP request, as the routes see it. A route runs on a thread, and may block. */
#pragma once

#include "http/body.h"
#include "http/exchange.h"
#include "session/caller.h"

struct call {
    sandpool_pool *pool;
    struct exchange *exchange;
    const struct exchange_head *head;
    int stop_fd;   /* readable once the daemon will wait no longer */
    int cancel_fd; /* -1 until it is asked for */
    bool draining;
    struct clients *clients;
    struct line *line;
    bool is_in_line;               /* it will be served again, and answered then */
    void *fronts;                  /* what the server was given for them */
    const sandpool_config *config; /* held; the one that its tenant belongs to */
    const struct tenant *tenant;   /* NULL for the owner */
    const struct route *route;
    const char *certificate;    /* a file with this daemon's own, or "" */
    char session[80], name[80]; /* the four parts of the URL */
    uint64_t number;
    const char *path;
    struct json_body body;
    uint64_t received;
    unsigned refusal; /* its status, where the error's code does not give that */
    struct buffer allowed;
    bool has_our_bearer; /* its Authorization is a token of this daemon's; only set for a dialect's `admit` */
    bool answered;
    bool peer_was_gone; /* the daemon that it was to be relayed to has had none of it */
};

/* Answers the call, or fails; the server then answers with the error. */
typedef int route_fn(struct call *call, sandpool_error **error);

/* How another protocol's routes differ from ours. */
struct dialect {
    const char *token_header; /* that may hold a tenant's token, in place of Authorization; may be NULL */
    /* For routes that take a session's own token in place of a tenant's. It sets the call's session and tenant. It
     * gives 1 where it has set only the session, which another daemon may have. May be NULL. */
    route_fn *admit;
    void (*answer_error)(struct call *call, const sandpool_error *cause);
    bool takes_basic; /* a token as HTTP's Basic password, or as its user if there is none */
};

enum route_access { ACCESS_TENANT, ACCESS_PUBLIC, ACCESS_METRICS, ACCESS_ADMIN };

/* A table of these ends with a NULL method. */
struct route {
    const char *method;
    const char
        *pattern; /* with {id} for a session, {number}, {name}, and at the end {path}, or {path?} which may be empty */
    route_fn *serve;
    enum route_access access;
    bool reads_body;                        /* by itself; otherwise the body is JSON, and has been read */
    bool starts_work;                       /* refused while draining */
    bool may_wait;                          /* like one that starts work, it can keep its thread for long */
    const struct dialect *dialect;          /* NULL for ours */
    bool (*takes)(const struct call *call); /* decides in place of the method and the pattern; may be NULL */
};

/* Sets the call's route and the parts of its URL. Otherwise lists in `allowed` the methods that the URL has, if any.
 * `tables` ends with NULL. */
void call_find_route(struct call *call, const struct route *const *tables);

/* Each gives the value, or "". */
const char *call_header(const struct call *call, const char *name);
const char *bearer_token(const char *authorization);
const char *call_bearer(const struct call *call);
const char *call_parameter(const struct call *call, const char *name);

/* These leave `value` as it is if the query has no such parameter. */
int call_number_parameter(const struct call *call, const char *name, uint64_t *value, sandpool_error **error);
int call_flag_parameter(const struct call *call, const char *name, bool *value, sandpool_error **error);

/* As exchange_read, with an error for a client that has gone. */
ssize_t call_read(struct call *call, const void **bytes, sandpool_error **error);
int call_read_json(struct call *call, sandpool_error **error);

/* Fails, and sets the status for that. */
int call_refuse(struct call *call, unsigned status, const char *name, const char *detail, sandpool_error **error);

/* Turns its claim into that of a stream, which holds no thread. */
int call_claim_stream(struct call *call, sandpool_error **error);

/* It is cancelled when the client hangs up, or the daemon stops. */
int call_new_request(const struct call *call, sandpool_request **request, sandpool_error **error);

/* For the session layer. Only the second is cancelled in that way. */
struct caller call_caller(const struct call *call);
int call_waiting_caller(struct call *call, struct caller *caller, sandpool_error **error);
