#include "front/azure/form.h"

#include "base/files.h"
#include "base/multipart.h"
#include "base/units.h"
#include "session/files.h"

#include <string.h>

enum { MOST_FILES = 100 };

struct form {
    struct call *call;
    const char *workspace, *folder;
    struct buffer *paths;
    size_t count;
    struct multipart parser;
    struct upload upload;
    uint64_t file_bytes;
};

static void form_free(struct form *form)
{
    multipart_free(&form->parser);
    upload_free(&form->upload);
}

static int end_file(struct form *form, sandpool_error **error)
{
    if (!form->upload.path)
        return 0;
    TRY(upload_end(&form->upload, error));
    buffer_append(form->paths, form->upload.path, strlen(form->upload.path) + 1);
    upload_free(&form->upload);
    return form->paths->failed ? fail_memory(error) : 0;
}

static int begin_file(void *context, const char *given, bool is_exact, sandpool_error **error)
{
    struct form *form = context;
    const struct caller caller = call_caller(form->call);
    AUTO(buffer_free) struct buffer whole = {0};
    AUTO(free_p) char *name = strdup(given);
    TRY(end_file(form, error));
    if (!name)
        return fail_memory(error);
    /* aiohttp percent-encodes a name, and other clients only its quotes. */
    if (!is_exact && strstr(call_header(form->call, MHD_HTTP_HEADER_USER_AGENT), "aiohttp"))
        MHD_http_unescape(name);
    buffer_printf(&whole, "%s%s%s", *name == '/' ? "" : form->folder, *name == '/' || !*form->folder ? "" : "/", name);
    const char *path = path_inside(buffer_text(&whole), form->workspace);
    if (++form->count > MOST_FILES)
        return fail(error, SANDPOOL_E_LIMIT, "a form holds at most %d files", MOST_FILES);
    TRY(session_check_relative_path(path, error));
    return upload_begin(&caller, path, 0644, 0, &form->upload, error);
}

static int take_bytes(void *context, const char *bytes, size_t size, sandpool_error **error)
{
    struct form *form = context;
    form->file_bytes += size;
    return upload_write(&form->upload, bytes, size, error);
}

int form_receive(struct call *call, const char *workspace, const char *folder, struct buffer *paths,
                 sandpool_error **error)
{
    AUTO(form_free) struct form form = {call, workspace, folder, paths, .parser.sink = {begin_file, take_bytes, &form}};
    const char *type = call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE);
    const void *bytes = NULL;
    if (!strcasestr(type, "multipart/form-data"))
        return fail(error, SANDPOOL_E_INVALID, "send the file as multipart/form-data, as with 'curl -F file=@NAME'");
    TRY(multipart_begin(&form.parser, type, error));
    for (ssize_t size = 0; (size = call_read(call, &bytes, error)) != 0;) {
        TRY(size < 0 ? (int)size : multipart_feed(&form.parser, bytes, (size_t)size, error));
        if (call->received - form.file_bytes > BODY_MAX_BYTES)
            return fail(error, SANDPOOL_E_LIMIT, "the form has more than %s that is no file",
                        show_size(BODY_MAX_BYTES).text);
    }
    TRY(multipart_end(&form.parser, error));
    TRY(end_file(&form, error));
    return paths->size ? 0 : fail(error, SANDPOOL_E_INVALID, "the form has no part with a file name");
}
