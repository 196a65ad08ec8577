#include "base/files.h"
#include "base/multipart.h"
#include "base/text.h"
#include "pool/transfers.h"
#include "run/trail.h"
#include "server/call.h"

enum { MOST_FILES = 100 };

struct form_file {
    const char *path;
    uint64_t size;
};

struct form {
    struct multipart parser;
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

static int begin_file(void *context, const char *given, bool is_exact, sandpool_error **error)
{
    struct call *call = context;
    struct form *form = call->form;
    AUTO(buffer_free) struct buffer whole = {0};
    AUTO(free_p) char *name = strdup(given);
    TRY(end_file(call, error));
    if (!name)
        return fail_memory(error);
    /* aiohttp percent-encodes a name, and other clients only its quotes. */
    if (!is_exact && strstr(call_header(call, MHD_HTTP_HEADER_USER_AGENT), "aiohttp"))
        MHD_http_unescape(name);
    buffer_printf(&whole, "%s%s%s", *name == '/' ? "" : form->folder, *name == '/' || !*form->folder ? "" : "/", name);
    const char *path = path_inside(buffer_text(&whole), call->lease.sandbox->profile->workspace);
    if (!path_stays_inside(path))
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a name inside the workspace", path);
    if (BUFFER_COUNT(&form->files, struct form_file) == MOST_FILES)
        return fail(error, SANDPOOL_E_LIMIT, "a form holds at most %d files", MOST_FILES);
    if (!(form->arriving.path = arena_text(&form->arena, path)))
        return fail_memory(error);
    upload_begin(call->lease.sandbox, path, false);
    return 0;
}

static int take_bytes(void *context, const char *bytes, size_t size, sandpool_error **error)
{
    struct call *call = context;
    call->form->arriving.size += size;
    return upload_write(call->lease.sandbox, bytes, size, error);
}

int form_begin(struct call *call, const char *folder, sandpool_error **error)
{
    const char *type = call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (!(call->form = calloc(1, sizeof *call->form)))
        return fail_memory(error);
    call->form->folder = folder;
    call->form->parser.sink = (struct multipart_sink){begin_file, take_bytes, call};
    if (!strcasestr(type, "multipart/form-data"))
        return fail(error, SANDPOOL_E_INVALID, "send the file as multipart/form-data, as with 'curl -F file=@NAME'");
    TRY(multipart_begin(&call->form->parser, type, error));
    return pool_lease_session(call->pool, call->tenant, call->session, NULL, -1, &call->lease, error);
}

void form_feed(struct call *call, const char *bytes, size_t size)
{
    multipart_feed(&call->form->parser, bytes, size, &call->failure);
}

int form_end(struct call *call, void (*saved)(void *context, const char *path, uint64_t size), void *context,
             sandpool_error **error)
{
    struct form *form = call->form;
    TRY(multipart_end(&form->parser, error));
    TRY(end_file(call, error));
    for (size_t i = 0; i < BUFFER_COUNT(&form->files, struct form_file); i++)
        saved(context, BUFFER_ITEMS(&form->files, struct form_file)[i].path,
              BUFFER_ITEMS(&form->files, struct form_file)[i].size);
    return form->files.size ? 0 : fail(error, SANDPOOL_E_INVALID, "the form has no part with a file name");
}

void form_free(struct call *call)
{
    struct form *form = call->form;
    multipart_free(&form->parser);
    if (form->arriving.path)
        upload_abandon(call->lease.sandbox);
    arena_free(&form->arena);
    buffer_free(&form->files);
    free(TAKE(call->form));
}
