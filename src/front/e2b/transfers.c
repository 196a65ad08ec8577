/* A sandbox's plain routes: its files' bytes, and whether it is there. */
#include "base/files.h"
#include "base/text.h"
#include "front/api/files.h"
#include "front/api/form.h"
#include "front/e2b/access.h"
#include "front/e2b/entries.h"
#include "front/e2b/errors.h"
#include "front/e2b/routes.h"
#include "http/answer.h"
#include "session/files.h"

#include <ctype.h>

#define ZLIB_CONST
#include <zlib.h>

#define METADATA_PREFIX "X-Metadata-"

enum { MOST_METADATA = 4 << 10 };

struct arrival {
    struct call *call;
    struct visit visit;
    size_t files;
};

static int serve_health(struct call *call, sandpool_error **error)
{
    struct visit visit;
    TRY(visit_begin(call, &visit, error));
    return visit.is_asleep ? fail_named(error, SANDPOOL_E_GONE, "session_paused", "it is paused")
                           : answer_empty(call, error);
}

static int read_path(const struct call *call, const struct visit *visit, struct buffer *path, sandpool_error **error)
{
    const char *given = call_parameter(call, "path");
    return *given ? visit_resolve(visit, given, path, error)
                  : fail(error, SANDPOOL_E_INVALID, "the query needs a 'path'");
}

static int serve_download(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    TRY(visit_begin(call, &visit, error));
    TRY(read_path(call, &visit, &path, error));
    return files_answer_download(call, path.data, error);
}

static int read_metadata(const struct call *call, struct buffer *lines, sandpool_error **error)
{
    const char *name = NULL;
    const char *value = NULL;
    for (size_t place = 0; exchange_next_header(call->exchange, &place, &name, &value);) {
        if (strncasecmp(name, METADATA_PREFIX, strlen(METADATA_PREFIX)) != 0)
            continue;
        for (name += strlen(METADATA_PREFIX); *name; name++)
            buffer_printf(lines, "%c", tolower((unsigned char)*name));
        buffer_printf(lines, ":%.*s\n", (int)strcspn(value, "\n"), value);
    }
    if (lines->size > MOST_METADATA)
        return fail(error, SANDPOOL_E_LIMIT, "a file's metadata may have at most %d bytes", MOST_METADATA);
    return lines->failed ? fail_memory(error) : 0;
}

/* A signature is for its own path alone. httpx doubles each backslash of a name. */
static int choose_path(void *context, char *name, bool is_exact, struct buffer *path, sandpool_error **error)
{
    struct arrival *arrival = context;
    if (*call_parameter(arrival->call, "path") && arrival->files++ > 0)
        return fail(error, SANDPOOL_E_INVALID, "with 'path' in the query, a form holds one file");
    if (*call_parameter(arrival->call, "path"))
        return read_path(arrival->call, &arrival->visit, path, error);
    char *kept = name;
    for (const char *each = name; *each; each++)
        *kept++ = *(each += !is_exact && text_starts_with(each, "\\\\"));
    *kept = '\0';
    return visit_resolve(&arrival->visit, name, path, error);
}

static void end_inflating(z_stream *gzip)
{
    inflateEnd(gzip);
}

/* Gives whether the bytes so far end where a gzip member does. */
static int write_inflated(z_stream *gzip, struct upload *upload, const void *bytes, size_t size, sandpool_error **error)
{
    int status = Z_OK;
    gzip->next_in = bytes;
    gzip->avail_in = (uInt)size;
    do {
        Bytef piece[32 << 10];
        gzip->next_out = piece;
        gzip->avail_out = sizeof piece;
        if ((status = inflate(gzip, Z_NO_FLUSH)) != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return fail(error, SANDPOOL_E_INVALID, "the body is not valid gzip: %s", gzip->msg ? gzip->msg : "");
        TRY(upload_write(upload, piece, sizeof piece - gzip->avail_out, error));
        if (status == Z_STREAM_END)
            inflateReset(gzip);
    } while (gzip->avail_in > 0 || (gzip->avail_out == 0 && status == Z_OK));
    return status == Z_STREAM_END;
}

static int receive_bare(struct call *call, const struct visit *visit, bool is_gzip, const char *metadata,
                        struct buffer *paths, sandpool_error **error)
{
    enum { GZIP_WINDOW = 16 + MAX_WBITS };
    AUTO(upload_free) struct upload upload = {.keeps_mode = true, .metadata = metadata};
    AUTO(end_inflating) z_stream gzip = {0};
    const void *bytes = NULL;
    int is_whole = 0;
    TRY(read_path(call, visit, paths, error));
    TRY(upload_begin(&visit->caller, paths->data, 0644, call->head->announced_size, &upload, error));
    if (is_gzip && inflateInit2(&gzip, GZIP_WINDOW) != Z_OK)
        return fail_memory(error);
    for (ssize_t size = 0; (size = call_read(call, &bytes, error)) != 0;)
        TRY(size < 0  ? (int)size
            : is_gzip ? (is_whole = write_inflated(&gzip, &upload, bytes, (size_t)size, error))
                      : upload_write(&upload, bytes, (size_t)size, error));
    if (is_gzip && !is_whole)
        return fail(error, SANDPOOL_E_INVALID, "the body stops in the middle of its gzip stream");
    return upload_end(&upload, error);
}

static int serve_upload(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    AUTO(buffer_free) struct buffer metadata = {0};
    AUTO(buffer_free) struct buffer paths = {0};
    struct arrival arrival = {.call = call};
    const char *encoding = call_header(call, MHD_HTTP_HEADER_CONTENT_ENCODING);
    bool is_gzip = strcasecmp(encoding, "gzip") == 0;
    TRY(visit_begin(call, &arrival.visit, error));
    TRY(read_metadata(call, &metadata, error));
    if (*encoding && strcasecmp(encoding, "identity") != 0 && (!is_gzip || form_is_sent(call)))
        return fail(error, SANDPOOL_E_INVALID, "a body may be compressed only with gzip, and only if it is no form");
    const struct form_order order = {choose_path, &arrival, SANDPOOL_MAX_FILES, true, metadata.data};
    TRY(form_is_sent(call) ? form_receive(call, order, &paths, error)
                           : receive_bare(call, &arrival.visit, is_gzip, metadata.data, &paths, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '[');
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1) {
        json_open(&document.json, NULL, '{');
        json_put_text(&document.json, "name", path_leaf(paths.data + at));
        json_put_text(&document.json, "type", "file");
        json_put_text(&document.json, "path", paths.data + at);
        e2b_put_metadata(buffer_text(&metadata), &document.json);
        json_close(&document.json, '}');
    }
    json_close(&document.json, ']');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static const struct dialect by_token = {.admit = e2b_admit_access, .answer_error = e2b_answer_sandbox_error};
static const struct dialect by_signature = {.admit = e2b_admit_signature, .answer_error = e2b_answer_sandbox_error};

const struct route e2b_transfer_routes[] = {
    {"GET", "/health", serve_health, .dialect = &by_token},
    {"GET", "/files", serve_download, .may_wait = true, .dialect = &by_signature},
    {"POST", "/files", serve_upload, .reads_body = true, .may_wait = true, .dialect = &by_signature},
    {0},
};
