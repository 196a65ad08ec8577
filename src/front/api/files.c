#include "front/api/files.h"

#include "base/calendar.h"
#include "front/api/events.h"
#include "front/api/form.h"
#include "http/answer.h"
#include "session/archives.h"
#include "session/files.h"
#include "session/streams.h"

#include <sys/param.h>
#include <sys/stat.h>

#define SESSION "/v1/sessions/{id}"

struct download {
    struct source source;
    sandpool_channel *channel;
    const char *bytes; /* what is left of the last event */
    size_t size;
};

void files_put_time(struct json_writer *json, const char *key, int64_t seconds, int32_t nanoseconds)
{
    json_put_text(json, key, timestamp_us(seconds, nanoseconds / 1000).text);
}

void files_put_time_ms(struct json_writer *json, const char *key, int64_t milliseconds)
{
    files_put_time(json, key, milliseconds / 1000, (int32_t)(milliseconds % 1000) * 1000000);
}

static void put_file(void *json, const sandpool_entry *file)
{
    json_open(json, NULL, '{');
    json_put_text(json, "path", file->path);
    json_put_integer(json, "size", (int64_t)file->size);
    json_close(json, '}');
}

static void put_entry(void *json, const sandpool_entry *entry)
{
    json_open(json, NULL, '{');
    json_put_text(json, "path", entry->path);
    json_put_text(json, "type",
                  S_ISREG(entry->mode)   ? "file"
                  : S_ISDIR(entry->mode) ? "folder"
                  : S_ISLNK(entry->mode) ? "link"
                                         : "other");
    json_put_integer(json, "size", (int64_t)entry->size);
    json_put_integer(json, "mode", entry->mode & ALLPERMS);
    files_put_time(json, "modified", entry->modified_seconds, entry->modified_nanoseconds);
    json_put_text(json, "target", S_ISLNK(entry->mode) ? entry->target : NULL);
    json_close(json, '}');
}

static int serve_list_files(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    uint64_t left_out = 0;
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "files", '[');
    TRY(session_list_files(&caller, put_file, &document.json, &left_out, error));
    json_close(&document.json, ']');
    json_put_integer(&document.json, "files_omitted", (int64_t)left_out);
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_list_folder(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    uint64_t depth = 1;
    bool is_whole = false;
    TRY(call_number_parameter(call, "depth", &depth, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "entries", '[');
    TRY(session_list(&caller, call->path, (int64_t)depth, put_entry, &document.json, &is_whole, error));
    json_close(&document.json, ']');
    json_put_bool(&document.json, "truncated", !is_whole);
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_stat(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(session_stat(&caller, call->path, put_entry, &document.json, error));
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_delete(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    bool recursive = false;
    TRY(call_flag_parameter(call, "recursive", &recursive, error));
    TRY(session_remove(&caller, call->path, recursive, error));
    return answer_empty(call, error);
}

static int serve_make_folder(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(session_make_folder(&caller, call->path, error));
    return answer_empty(call, error);
}

static int serve_move(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    const char *from = NULL;
    const char *to = NULL;
    TRY(body_finish(&call->body,
                    (const struct body_field[]){{"from", json_type_string, true}, {"to", json_type_string, true}, {0}},
                    error));
    TRY(body_name(call->body.value, "from", &from, error));
    TRY(body_name(call->body.value, "to", &to, error));
    TRY(session_move(&caller, from, to, error));
    return answer_empty(call, error);
}

static int serve_upload(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(upload_free) struct upload upload = {0};
    const void *bytes = NULL;
    if (form_is_sent(call))
        return fail(error, SANDPOOL_E_INVALID, "send the file's bare bytes, as with 'curl -T', not a form");
    unsigned mode = text_equal(call_parameter(call, "executable"), "true") ? 0755 : 0644;
    TRY(upload_begin(&caller, call->path, mode, call->head->announced_size, &upload, error));
    for (ssize_t size = 0; (size = call_read(call, &bytes, error)) != 0;)
        TRY(size < 0 ? (int)size : upload_write(&upload, bytes, (size_t)size, error));
    TRY(upload_end(&upload, error));
    return answer_empty(call, error);
}

static ssize_t read_download(struct source *source, char *bytes, size_t size)
{
    struct download *download = (struct download *)source;
    size_t filled = 0;
    while (filled < size) {
        const sandpool_event *event = NULL;
        if (download->size == 0) {
            if (stream_take(download->channel, &event, NULL) < 0 || event->kind == SANDPOOL_EVENT_END)
                return SOURCE_BROKEN;
            if (event->kind == SANDPOOL_EVENT_NONE)
                break;
            download->bytes = event->bytes;
            download->size = event->size;
        }
        size_t piece = MIN(size - filled, download->size);
        memcpy(bytes + filled, download->bytes, piece);
        download->bytes += piece;
        download->size -= piece;
        filled += piece;
    }
    return (ssize_t)filled;
}

static void free_download(struct source *source)
{
    sandpool_channel_close(((struct download *)source)->channel);
    free(source);
}

static int respond_by_stream(struct call *call, sandpool_channel **channel, uint64_t size,
                             struct MHD_Response **response, sandpool_error **error)
{
    TRY(stream_wake(*channel, (struct waker){exchange_wake, call->exchange}, error));
    struct download *download = malloc(sizeof *download);
    if (!download)
        return fail_memory(error);
    *download = (struct download){{read_download, free_download}, .channel = TAKE(*channel)};
    *response = exchange_make_stream(call->exchange, (struct stream_order){size, .source = &download->source});
    return 0;
}

/* That spares a session which has only small files the thread for its streams. */
static int respond_at_once(sandpool_channel *channel, uint64_t size, struct MHD_Response **response,
                           sandpool_error **error)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    for (const sandpool_event *event = NULL; bytes.size < size && !bytes.failed;
         buffer_append(&bytes, event->bytes, event->size))
        TRY(stream_read(channel, INT64_MAX, -1, &event, error));
    *response = bytes.failed ? NULL : MHD_create_response_from_buffer(bytes.size, bytes.data, MHD_RESPMEM_MUST_COPY);
    return 0;
}

int files_answer_download(struct call *call, const char *path, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    struct file_range range = {.length = UINT64_MAX};
    struct MHD_Response *response = NULL;
    TRY(call_number_parameter(call, "offset", &range.offset, error));
    TRY(call_number_parameter(call, "length", &range.length, error));
    TRY(session_read(&caller, path, &range, &channel, error));
    TRY(range.length <= FRAME_CHUNK ? respond_at_once(channel, range.length, &response, error)
                                    : respond_by_stream(call, &channel, range.length, &response, error));
    return answer_attachment(call, "application/octet-stream", response, error);
}

static int serve_download(struct call *call, sandpool_error **error)
{
    return files_answer_download(call, call->path, error);
}

int files_send_piece(void *attachment, const void *bytes, size_t size, sandpool_error **error)
{
    struct call *call = ((struct attachment *)attachment)->call;
    if (!call->answered)
        TRY(answer_attachment(call, ((struct attachment *)attachment)->type,
                              exchange_make_stream(call->exchange, (struct stream_order){.size = MHD_SIZE_UNKNOWN}),
                              error));
    return exchange_write(call->exchange, bytes, size, -1)
               ? 0
               : fail(error, SANDPOOL_E_CANCELLED, "the client went away before the archive's end");
}

static int serve_pack(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(session_pack(&caller, call->path, files_send_piece, &(struct attachment){call, "application/x-tar"}, error));
    exchange_end_writing(call->exchange);
    return 0;
}

ssize_t files_receive_piece(void *call, const void **bytes, sandpool_error **error)
{
    return call_read(call, bytes, error);
}

static int serve_unpack(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(session_unpack(&caller, call->path, files_receive_piece, call, error));
    return answer_empty(call, error);
}

static int serve_watch(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    bool recursive = false;
    TRY(call_flag_parameter(call, "recursive", &recursive, error));
    TRY(call_claim_stream(call, error));
    TRY(session_watch(&caller, call->path, recursive, &channel, error));
    return events_follow(call, &channel, NULL, error);
}

const struct route file_routes[] = {
    {"GET", SESSION "/files", .serve = serve_list_files},
    {"GET", SESSION "/files/{path}", serve_download, .may_wait = true},
    {"PUT", SESSION "/files/{path}", serve_upload, .reads_body = true, .may_wait = true},
    {"DELETE", SESSION "/files/{path}", .serve = serve_delete},
    {"GET", SESSION "/stat/{path?}", .serve = serve_stat},
    {"GET", SESSION "/folders/{path?}", .serve = serve_list_folder},
    {"PUT", SESSION "/folders/{path?}", .serve = serve_make_folder},
    {"POST", SESSION "/move", .serve = serve_move},
    {"GET", SESSION "/archive/{path?}", serve_pack, .may_wait = true},
    {"PUT", SESSION "/archive/{path?}", serve_unpack, .reads_body = true, .may_wait = true},
    {"GET", SESSION "/watch/{path?}", .serve = serve_watch},
    {0},
};
