/* One HTTP request, as the routes see it. */
#pragma once

#include "pool/pool.h"
#include "server/body.h"
#include "server/clients.h"

#include <microhttpd.h>

/* Up to this size, a body is read even if its request has been refused. */
enum { SMALL_BODY = 1 << 20 };

struct call {
    sandpool_pool *pool;
    struct MHD_Connection *connection;
    int socket;
    int stop_fd; /* readable once the daemon will wait no longer */
    bool draining;
    struct clients *clients;
    struct mcp *mcp;
    const sandpool_config *config; /* held; the one that its tenant belongs to */
    const struct tenant *tenant;   /* NULL for the owner */
    const struct route *route;
    const char *target;      /* the path and the query, as they were sent */
    const char *certificate; /* a file with this daemon's own, or "" */
    struct relay *relay;     /* set where another daemon serves the call */
    char session[80];
    char *path; /* of a file in the workspace */
    struct json_body body;
    struct lease lease; /* released when the request ends */
    struct form *form;  /* for an upload that is a form */
    uint64_t received;
    sandpool_error *failure; /* held back until the body has been read */
    unsigned refusal;        /* its status, where its code does not give that */
    struct buffer allowed;
    bool answered;
};

/* Answers the call, or fails; the server then answers with the error. */
typedef int route_fn(struct call *call, sandpool_error **error);

enum access { ACCESS_TENANT, ACCESS_PUBLIC, ACCESS_METRICS, ACCESS_ADMIN };

struct route {
    const char *method;
    const char *pattern; /* with {id} for a session, and {path} at the end for a file */
    route_fn *serve;
    route_fn *begin_upload; /* for a body that is not JSON */
    enum access access;
    bool is_recorded; /* by the server; runs and uploads record themselves */
    bool starts_work; /* refused while draining */
};

/* Sets the call's route, session and path. Otherwise lists in `allowed` the methods that the URL has, if any. */
int route_find(struct call *call, const char *method, const char *url, sandpool_error **error);

route_fn serve_list_files, serve_download, serve_delete_file, begin_upload, serve_upload;

/* The header's value, or "". */
const char *call_header(const struct call *call, const char *name);

/* Its Content-Length, or 0. */
uint64_t call_announced_size(const struct call *call);

/* Fails, and sets the status for that. */
int call_refuse(struct call *call, unsigned status, const char *detail, sandpool_error **error);

/* Takes the response over; NULL stands for out of memory. */
int answer(struct call *call, unsigned status, const char *type, struct MHD_Response *response, sandpool_error **error);
int answer_empty(struct call *call, sandpool_error **error);
int answer_one_text(struct call *call, unsigned status, const char *key, const char *text, sandpool_error **error);

/* A JSON answer, written between these two calls. */
struct json_answer {
    struct buffer bytes;
    struct json_writer json;
};
int answer_begin(struct json_answer *document, sandpool_error **error);
int answer_end(struct call *call, unsigned status, struct json_answer *document, sandpool_error **error);
struct MHD_Response *answer_take_response(struct json_answer *document); /* in place of answer_end */
void json_answer_free(struct json_answer *document);

/* As application/problem+json. */
void answer_error(struct call *call, const sandpool_error *cause);

/* A query parameter's value, or "". */
const char *call_parameter(const struct call *call, const char *name);

/* It is cancelled when the client hangs up, or the daemon stops. */
int call_new_request(const struct call *call, sandpool_request **request, sandpool_error **error);

/* The routes of protocols that others define. Each table ends with a NULL method. */
extern const struct route azure_routes[], mcp_routes[];

/* form.c: an upload of multipart/form-data, whose files go into the call's session, under `folder`. */
int form_begin(struct call *call, const char *folder, sandpool_error **error);
void form_feed(struct call *call, const char *bytes, size_t size);
/* Calls `saved` for each file. */
int form_end(struct call *call, void (*saved)(void *context, const char *path, uint64_t size), void *context,
             sandpool_error **error);
void form_free(struct call *call);
