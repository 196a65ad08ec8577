#include "front/api/form.h"

#include "base/multipart.h"
#include "base/units.h"
#include "session/files.h"

#include <string.h>

struct form {
    struct call *call;
    struct form_order order;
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
    AUTO(buffer_free) struct buffer path = {0};
    AUTO(free_p) char *name = strdup(given);
    TRY(end_file(form, error));
    if (!name)
        return fail_memory(error);
    if (++form->count > form->order.most_files)
        return fail(error, SANDPOOL_E_LIMIT, "a form holds at most %zu files", form->order.most_files);
    TRY(form->order.choose_path(form->order.context, name, is_exact, &path, error));
    form->upload = (struct upload){.keeps_mode = form->order.keeps_mode, .metadata = form->order.metadata};
    return path.failed ? fail_memory(error) : upload_begin(&caller, buffer_text(&path), 0644, 0, &form->upload, error);
}

static int take_bytes(void *context, const char *bytes, size_t size, sandpool_error **error)
{
    struct form *form = context;
    form->file_bytes += size;
    return upload_write(&form->upload, bytes, size, error);
}

bool form_is_sent(const struct call *call)
{
    return strcasestr(call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE), "multipart/form-data");
}

int form_receive(struct call *call, struct form_order order, struct buffer *paths, sandpool_error **error)
{
    AUTO(form_free) struct form form = {call, order, paths, .parser.sink = {begin_file, take_bytes, &form}};
    const char *type = call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE);
    const void *bytes = NULL;
    if (!form_is_sent(call))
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
