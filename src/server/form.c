#include "base/files.h"
#include "base/text.h"
#include "pool/transfers.h"
#include "run/trail.h"
#include "server/call.h"

enum { PARSER_BYTES = 64 << 10, MOST_FILES = 100 };

struct form_file {
    const char *path;
    uint64_t size;
};

struct form {
    struct MHD_PostProcessor *parser;
    const char *folder;
    struct arena arena;
    struct buffer files;       /* of struct form_file */
    struct form_file arriving; /* with a NULL path for none */
};

static int end_file(struct call *call, sandpool_error **error)
{
    struct form *form = call->form;
    struct form_file file = form->arriving;
    if (!file.path)
        return 0;
    TRY(trail_upload(call->pool, call->tenant, call->session, file.path, file.size, error));
    form->arriving = (struct form_file){0};
    buffer_append(&form->files, &file, sizeof file);
    return upload_end(call->lease.sandbox, file.path, error);
}

static int take_part(struct call *call, const char *name, const char *bytes, uint64_t offset, size_t size,
                     sandpool_error **error)
{
    struct form *form = call->form;
    if (offset == 0) {
        AUTO(buffer_free) struct buffer whole = {0};
        buffer_printf(&whole, "%s%s%s", *name == '/' ? "" : form->folder, *name == '/' || !*form->folder ? "" : "/",
                      name);
        const char *path = path_inside(buffer_text(&whole), call->lease.sandbox->profile->workspace);
        /* The parser may announce a part with no bytes, and then begin it again. */
        if (form->arriving.path && form->arriving.size == 0 && text_equal(form->arriving.path, path))
            return take_part(call, name, bytes, 1, size, error);
        TRY(end_file(call, error));
        if (!path_stays_inside(path))
            return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a name inside the workspace", path);
        if (BUFFER_COUNT(&form->files, struct form_file) == MOST_FILES)
            return fail(error, SANDPOOL_E_LIMIT, "a form holds at most %d files", MOST_FILES);
        if (!(form->arriving.path = arena_text(&form->arena, path)))
            return fail_memory(error);
        upload_begin(call->lease.sandbox, path, false);
    }
    form->arriving.size += size;
    return form->arriving.path ? upload_write(call->lease.sandbox, bytes, size, error) : 0;
}

static enum MHD_Result on_part(void *context, enum MHD_ValueKind kind, const char *key, const char *name,
                               const char *type, const char *encoding, const char *bytes, uint64_t offset, size_t size)
{
    (void)kind, (void)key, (void)type, (void)encoding;
    struct call *call = context;
    if (!name || call->failure)
        return call->failure ? MHD_NO : MHD_YES;
    /* aiohttp percent-encodes a name, and other clients only its quotes. */
    AUTO(free_p) char *decoded = strdup(name);
    if (decoded && strstr(call_header(call, MHD_HTTP_HEADER_USER_AGENT), "aiohttp"))
        MHD_http_unescape(decoded);
    return take_part(call, decoded ? decoded : name, bytes, offset, size, &call->failure) == 0 ? MHD_YES : MHD_NO;
}

int form_begin(struct call *call, const char *folder, sandpool_error **error)
{
    if (!(call->form = calloc(1, sizeof *call->form)))
        return fail_memory(error);
    call->form->folder = folder;
    if (!strcasestr(call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE), "multipart/form-data") ||
        !(call->form->parser = MHD_create_post_processor(call->connection, PARSER_BYTES, on_part, call)))
        return fail(error, SANDPOOL_E_INVALID, "send the file as multipart/form-data, as with 'curl -F file=@NAME'");
    return pool_lease_session(call->pool, call->tenant, call->session, NULL, -1, &call->lease, error);
}

void form_feed(struct call *call, const char *bytes, size_t size)
{
    if (MHD_post_process(call->form->parser, bytes, size) == MHD_NO && !call->failure)
        error_set(&call->failure, SANDPOOL_E_INVALID, "the form is not valid multipart/form-data");
}

int form_end(struct call *call, void (*saved)(void *context, const char *path, uint64_t size), void *context,
             sandpool_error **error)
{
    struct form *form = call->form;
    if (MHD_destroy_post_processor(TAKE(form->parser)) == MHD_NO)
        return fail(error, SANDPOOL_E_INVALID, "the form is cut short");
    TRY(end_file(call, error));
    for (size_t i = 0; i < BUFFER_COUNT(&form->files, struct form_file); i++)
        saved(context, BUFFER_ITEMS(&form->files, struct form_file)[i].path,
              BUFFER_ITEMS(&form->files, struct form_file)[i].size);
    return form->files.size ? 0 : fail(error, SANDPOOL_E_INVALID, "the form has no part with a file name");
}

void form_free(struct call *call)
{
    struct form *form = call->form;
    if (form->parser)
        MHD_destroy_post_processor(form->parser);
    if (form->arriving.path)
        upload_abandon(call->lease.sandbox);
    arena_free(&form->arena);
    buffer_free(&form->files);
    free(TAKE(call->form));
}
