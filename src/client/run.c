/* A run through a daemon: the request as JSON, the output from events, and the files saved here. */
#include "base/text.h"
#include "client/client.h"
#include "run/result.h"
#include "run/saver.h"

DEFINE_RELEASE(FILE, fclose)

struct event_reader {
    const sandpool_request *request;
    struct buffer line;
    char event[16];
    json_object *result;
};

/* A session takes files of any size by upload, but only the body can mark one as executable. */
static bool is_uploaded(const sandpool_request *request, const struct given_file *file)
{
    return request->session && file->host_path && !file->executable;
}

static int put_files(const struct daemon *daemon, const sandpool_request *request, struct json_writer *json,
                     sandpool_error **error)
{
    size_t room = SANDPOOL_MAX_KEPT_BYTES;
    for (size_t i = 0; i < BUFFER_COUNT(&request->files, struct given_file); i++) {
        const struct given_file *file = &BUFFER_ITEMS(&request->files, struct given_file)[i];
        AUTO(fclose_p) FILE *source = fopen(file->host_path, "re");
        if (!source)
            return fail_errno(error, "cannot read %s", file->host_path);
        if (is_uploaded(request, file)) {
            TRY(daemon_send(daemon,
                            &(struct daemon_call){"PUT", "/files", request->session, file->name, .upload = source,
                                                  .watch = &request->watch},
                            NULL, error));
            continue;
        }
        AUTO(buffer_free) struct buffer bytes = {0};
        if ((errno = -buffer_read_fd(&bytes, fileno(source), room)))
            return errno == EFBIG
                       ? fail(error, SANDPOOL_E_LIMIT,
                              "a one-shot run through a daemon takes 32 MiB of files; use a session for more")
                       : fail_errno(error, "cannot read %s", file->host_path);
        room -= bytes.size;
        json_open(json, NULL, '{');
        json_put_text(json, "path", file->name);
        json_put_base64(json, "base64", bytes.data, bytes.size);
        json_put_bool(json, "executable", file->executable);
        json_close(json, '}');
    }
    return 0;
}

static void put_code(const sandpool_request *request, struct json_writer *json)
{
    if (request->has_markdown) {
        json_put_text(json, "markdown", buffer_text(&request->markdown));
        return;
    }
    json_open(json, "blocks", '[');
    for (size_t i = 0; i < BUFFER_COUNT(&request->blocks, struct given_block); i++) {
        json_open(json, NULL, '{');
        json_put_text(json, "language", BUFFER_ITEMS(&request->blocks, struct given_block)[i].language);
        json_put_text(json, "code", BUFFER_ITEMS(&request->blocks, struct given_block)[i].code);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static int write_body(const struct daemon *daemon, const sandpool_request *request, struct buffer *body,
                      sandpool_error **error)
{
    AUTO(fclose_p) FILE *stream = buffer_stream(body);
    struct json_writer json = {.stream = stream};
    if (!stream)
        return fail_memory(error);
    json_open(&json, NULL, '{');
    put_code(request, &json);
    daemon_put_surroundings(request, &json);
    json_put_text(&json, "profile", request->profile);
    json_put_text(&json, "agent", request->agent);
    json_put_text(&json, "default_language", request->default_language);
    if (request->context)
        json_put_text(&json, "context", request->context);
    if (request->timeout_ms)
        json_put_thousandths(&json, "timeout", (uint64_t)request->timeout_ms);
    if (request->cpu_ms)
        json_put_thousandths(&json, "cpu_time", (uint64_t)request->cpu_ms);
    if (request->memory)
        json_put_integer(&json, "memory", request->memory);
    if (request->is_buffered)
        json_put_bool(&json, "buffered", true);
    if (request->has_stdin)
        json_put_base64(&json, "stdin_base64", request->stdin_bytes.data, request->stdin_bytes.size);
    json_open(&json, "files", '[');
    TRY(put_files(daemon, request, &json, error));
    json_close(&json, ']');
    json_close(&json, '}');
    return json_finish(&json) ? 0 : fail_memory(error);
}

static void read_line(struct event_reader *reader, const char *line)
{
    if (text_starts_with(line, "event: "))
        snprintf(reader->event, sizeof reader->event, "%s", line + strlen("event: "));
    AUTO(json_object_put_p)
    json_object *data = text_starts_with(line, "data: ") ? json_tokener_parse(line + strlen("data: ")) : NULL;
    json_object *text = json_member(data, "text", json_type_string);
    json_object *encoded = json_member(data, "base64", json_type_string);
    if (data && text_equal(reader->event, "result") && !reader->result)
        reader->result = TAKE(data);
    if (!text)
        return;
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!encoded || !json_decode_base64(encoded, &bytes))
        buffer_append(&bytes, json_object_get_string(text), (size_t)json_object_get_string_len(text));
    reader->request->output(reader->request->output_context,
                            text_equal(reader->event, "stderr") ? SANDPOOL_STDERR : SANDPOOL_STDOUT, bytes.data,
                            bytes.size);
}

static bool receive_events(void *context, const char *bytes, size_t size)
{
    struct event_reader *reader = context;
    for (const char *end = NULL; (end = memchr(bytes, '\n', size));
         size -= (size_t)(end + 1 - bytes), bytes = end + 1) {
        buffer_append(&reader->line, bytes, (size_t)(end - bytes));
        read_line(reader, buffer_text(&reader->line));
        buffer_truncate(&reader->line, 0);
    }
    buffer_append(&reader->line, bytes, size);
    return !reader->line.failed;
}

static bool receive_file(void *saver, const char *bytes, size_t size)
{
    saver_write(saver, bytes, size);
    return true;
}

static int save_file(const struct daemon *daemon, const sandpool_request *request, json_object *file,
                     struct saver *saver, sandpool_error **error)
{
    const char *path = json_member_text(file, "path");
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!request->session && !json_decode_base64(json_member(file, "base64", json_type_string), &bytes))
        return fail(
            error, SANDPOOL_E_LIMIT,
            "%s was not returned: a one-shot run through a daemon returns 32 MiB of files; use a session for more",
            path);
    saver_begin(saver, path);
    saver_write(saver, bytes.data, bytes.size);
    if (request->session)
        TRY(daemon_send(daemon,
                        &(struct daemon_call){"GET", "/files", request->session, path, .watch = &request->watch,
                                              .receive = receive_file, .context = saver},
                        NULL, error));
    saver_end(saver);
    return 0;
}

static void save_files(const struct daemon *daemon, const sandpool_request *request, json_object *answer,
                       struct saver *saver, sandpool_result *result)
{
    json_object *files = json_member(answer, "files", json_type_array);
    for (size_t i = 0; files && i < json_object_array_length(files); i++)
        save_file(daemon, request, json_object_array_get_idx(files, i), saver, saver->failure ? NULL : &saver->failure);
    if (!saver->failure && result->files_omitted > 0 && !result->error)
        error_set(&saver->failure, SANDPOOL_E_LIMIT,
                  "some files were past the limits and were not saved; the session still has them");
    if (saver->failure)
        result_set_file_error(result, saver->failure);
}

int daemon_run(const struct daemon *daemon, const sandpool_request *request, sandpool_result **result,
               sandpool_error **error)
{
    AUTO(saver_close) struct saver saver = {0};
    AUTO(buffer_free) struct buffer body = {0};
    TRY(saver_open(&saver, request->output_folder, error));
    TRY(write_body(daemon, request, &body, error));

    struct event_reader reader = {.request = request};
    bool streams = request->output != NULL;
    const struct daemon_call call = {"POST",
                                     request->check_only ? "/check" : "/run",
                                     request->session,
                                     .body = &body,
                                     .wants_events = streams,
                                     .watch = &request->watch,
                                     .receive = streams ? receive_events : NULL,
                                     .context = &reader};
    int sent = daemon_send(daemon, &call, streams ? NULL : &reader.result, error);
    AUTO(json_object_put_p) json_object *answer = reader.result;
    buffer_free(&reader.line);
    TRY(sent);
    TRY(result_from_json(answer, result, error));
    if (request->output_folder)
        save_files(daemon, request, answer, &saver, *result);
    return 0;
}
