/* The routes for a session's files. Bytes pass through in pieces, so a file is never held whole. */
#include "base/files.h"
#include "pool/transfers.h"
#include "run/trail.h"
#include "server/call.h"

#include <string.h>

struct serving {
    struct lease lease;
    struct download download;
};

static int lease_for_file(struct call *call, struct lease *lease, sandpool_error **error)
{
    if (call->path && !path_stays_inside(call->path))
        return fail(error, SANDPOOL_E_INVALID,
                    "'%.200s' is not a name inside the workspace; use a relative path with no '..'", call->path);
    return pool_lease_session(call->pool, call->tenant, call->session, NULL, -1, lease, error);
}

static void put_entry(void *json, const struct listed_file *file)
{
    json_open(json, NULL, '{');
    json_put_text(json, "path", file->path);
    json_put_integer(json, "size", (int64_t)file->size);
    json_close(json, '}');
}

int serve_list_files(struct call *call, sandpool_error **error)
{
    AUTO(lease_release) struct lease lease = {0};
    AUTO(json_answer_free) struct json_answer document = {0};
    uint64_t left_out = 0;
    TRY(lease_for_file(call, &lease, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "files", '[');
    TRY(transfer_list(lease.sandbox, put_entry, &document.json, &left_out, error));
    json_close(&document.json, ']');
    json_put_integer(&document.json, "files_omitted", (int64_t)left_out);
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

int serve_delete_file(struct call *call, sandpool_error **error)
{
    AUTO(lease_release) struct lease lease = {0};
    TRY(lease_for_file(call, &lease, error));
    TRY(transfer_delete(lease.sandbox, call->path, error));
    return answer_empty(call, error);
}

int begin_upload(struct call *call, sandpool_error **error)
{
    if (strcasestr(call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE), "multipart/form-data"))
        return fail(error, SANDPOOL_E_INVALID, "send the file's bare bytes, as with 'curl -T', not a form");
    TRY(lease_for_file(call, &call->lease, error));
    upload_begin(call->lease.sandbox, call->path, strcmp(call_parameter(call, "executable"), "true") == 0);
    return 0;
}

int serve_upload(struct call *call, sandpool_error **error)
{
    TRY(trail_upload(call->pool, call->tenant, call->session, call->path, call->received, error));
    AUTO(lease_release) struct lease lease = call->lease;
    call->lease = (struct lease){0};
    TRY(upload_end(lease.sandbox, call->path, error));
    return answer_empty(call, error);
}

static void serving_free(void *context)
{
    struct serving *serving = context;
    download_end(&serving->download);
    lease_release(&serving->lease);
    free(serving);
}

DEFINE_RELEASE(struct serving, serving_free)

static ssize_t read_download(void *context, uint64_t position, char *bytes, size_t size)
{
    (void)position;
    ssize_t got = download_read(&((struct serving *)context)->download, bytes, size, NULL);
    return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
}

int serve_download(struct call *call, sandpool_error **error)
{
    AUTO(serving_free_p) struct serving *serving = calloc(1, sizeof *serving);
    if (!serving)
        return fail_memory(error);
    TRY(lease_for_file(call, &serving->lease, error));
    TRY(download_begin(serving->lease.sandbox, call->path, &serving->download, error));
    struct MHD_Response *response =
        MHD_create_response_from_callback(serving->download.size, FRAME_CHUNK, read_download, serving, serving_free);
    if (response)
        serving = NULL;
    return answer(call, MHD_HTTP_OK, "application/octet-stream", response, error);
}
