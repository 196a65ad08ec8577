#include "run/request.h"

#include "base/files.h"
#include "base/units.h"
#include "blocks/source.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

enum { MAX_NAME = 256 };

int sandpool_request_new(sandpool_request **request, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory(error);
    made->cancel_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    made->watch.cancel_fd = epoll_create1(EPOLL_CLOEXEC);
    if (made->cancel_event < 0 || made->watch.cancel_fd < 0)
        return fail_errno(error, "cannot make a request");
    TRY(request_cancel_on(made, made->cancel_event, EPOLLIN, error));
    *request = TAKE(made);
    return 0;
}

int request_cancel_on(sandpool_request *request, int fd, uint32_t events, sandpool_error **error)
{
    if (epoll_ctl(request->watch.cancel_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) < 0)
        return fail_errno(error, "cannot make a request");
    return 0;
}

void sandpool_request_free(sandpool_request *request)
{
    if (!request)
        return;
    close_p(&request->watch.cancel_fd);
    close_p(&request->cancel_event);
    arena_free(&request->arena);
    buffer_free(&request->markdown);
    buffer_free(&request->blocks);
    buffer_free(&request->files);
    buffer_free(&request->variables);
    buffer_free(&request->labels);
    buffer_free(&request->stdin_bytes);
    free(request);
}

static int check_code(const sandpool_request *request, bool markdown, size_t size, sandpool_error **error)
{
    if (markdown ? request->blocks.size > 0 : request->has_markdown)
        return fail(error, SANDPOOL_E_INVALID, "a request holds either Markdown or blocks, not both");
    if (size > SANDPOOL_MAX_CODE_BYTES - request->code_size)
        return fail(error, SANDPOOL_E_LIMIT, "the code is larger than %s, which is the limit; send data as files",
                    show_size(SANDPOOL_MAX_CODE_BYTES).text);
    return 0;
}

int sandpool_request_set_markdown(sandpool_request *request, const char *text, size_t size, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer clean = {0};
    TRY(check_code(request, true, size, error));
    TRY(source_clean(text, size, "the reply", &clean, error));
    buffer_free(&request->markdown);
    request->markdown = clean;
    request->has_markdown = true;
    clean = (struct buffer){0};
    return 0;
}

int sandpool_request_add_block(sandpool_request *request, const char *language, const char *code, size_t size,
                               sandpool_error **error)
{
    TRY(check_code(request, false, size, error));
    if (BUFFER_COUNT(&request->blocks, struct given_block) == SANDPOOL_MAX_BLOCKS)
        return fail(error, SANDPOOL_E_LIMIT, "there are more than %d blocks, which is the limit; split the request",
                    SANDPOOL_MAX_BLOCKS);
    AUTO(buffer_free) struct buffer clean = {0};
    TRY(source_clean(code, size, "the code", &clean, error));
    struct given_block block = {arena_text(&request->arena, language),
                                arena_text(&request->arena, buffer_text(&clean))};
    if (!block.language || !block.code || !buffer_reserve(&request->blocks, sizeof block))
        return fail_memory(error);
    buffer_append(&request->blocks, &block, sizeof block);
    request->code_size += size;
    return 0;
}

static int set_text(sandpool_request *request, const char **target, const char *text, const char *what, size_t limit,
                    sandpool_error **error)
{
    if (!*text || strlen(text) > limit)
        return fail(error, SANDPOOL_E_INVALID, "%s must be from 1 to %zu bytes long", what, limit);
    const char *copy = arena_text(&request->arena, text);
    if (!copy)
        return fail_memory(error);
    *target = copy;
    return 0;
}

int sandpool_request_set_default_language(sandpool_request *request, const char *language, sandpool_error **error)
{
    return set_text(request, &request->default_language, language, "the default language", MAX_NAME, error);
}

int sandpool_request_set_profile(sandpool_request *request, const char *profile, sandpool_error **error)
{
    return set_text(request, &request->profile, profile, "the profile's name", MAX_NAME, error);
}

int sandpool_request_set_session(sandpool_request *request, const char *id, sandpool_error **error)
{
    return set_text(request, &request->session, id, "the session's id", MAX_NAME, error);
}

int sandpool_request_set_agent(sandpool_request *request, const char *agent, sandpool_error **error)
{
    return set_text(request, &request->agent, agent, "the agent's name", MAX_NAME, error);
}

int sandpool_request_set_output_folder(sandpool_request *request, const char *folder, sandpool_error **error)
{
    return set_text(request, &request->output_folder, folder, "the output folder's path", PATH_MAX, error);
}

int sandpool_request_set_stdin(sandpool_request *request, const void *bytes, size_t size, sandpool_error **error)
{
    if (size > SANDPOOL_MAX_STDIN_BYTES)
        return fail(error, SANDPOOL_E_LIMIT, "stdin is larger than %s, which is the limit; send it as a file",
                    show_size(SANDPOOL_MAX_STDIN_BYTES).text);
    buffer_free(&request->stdin_bytes);
    buffer_append(&request->stdin_bytes, bytes, size);
    request->has_stdin = !request->stdin_bytes.failed;
    return request->has_stdin ? 0 : fail_memory(error);
}

int seconds_to_ms(double seconds, const char *what, int64_t *milliseconds, sandpool_error **error)
{
    if (!(seconds >= 0.001 && seconds <= 1e9))
        return fail(error, SANDPOOL_E_INVALID,
                    "%s must be at least a millisecond, and within the profile's max_timeout", what);
    *milliseconds = (int64_t)((seconds * 2000 + 1) / 2);
    return 0;
}

int sandpool_request_set_timeout(sandpool_request *request, double seconds, sandpool_error **error)
{
    return seconds_to_ms(seconds, "the timeout", &request->timeout_ms, error);
}

int sandpool_request_set_cpu_time(sandpool_request *request, double seconds, sandpool_error **error)
{
    return seconds_to_ms(seconds, "the CPU time", &request->cpu_ms, error);
}

int sandpool_request_set_memory(sandpool_request *request, int64_t bytes, sandpool_error **error)
{
    if (bytes < 1 << 20)
        return fail(error, SANDPOOL_E_INVALID, "the memory limit is in bytes, and must be at least 1 MiB");
    request->memory = bytes;
    return 0;
}

void sandpool_request_buffer_output(sandpool_request *request)
{
    request->is_buffered = true;
}

int request_add_file(sandpool_request *request, struct given_file file, sandpool_error **error)
{
    if (!path_stays_inside(file.name + (request->is_lenient && *file.name == '/')))
        return fail(error, SANDPOOL_E_INVALID,
                    "'%.200s' is not a name inside the workspace; use a relative path with no '..'", file.name);
    if (BUFFER_COUNT(&request->files, struct given_file) == SANDPOOL_MAX_FILES)
        return fail(error, SANDPOOL_E_LIMIT,
                    "there are more than %d files to send, which is the limit; send an archive", SANDPOOL_MAX_FILES);
    file.name = arena_text(&request->arena, file.name);
    if (!file.name || (!file.host_path && !file.bytes) || !buffer_reserve(&request->files, sizeof file))
        return fail_memory(error);
    buffer_append(&request->files, &file, sizeof file);
    return 0;
}

int sandpool_request_add_file(sandpool_request *request, const char *name, const void *bytes, size_t size,
                              sandpool_error **error)
{
    return request_add_file(
        request, (struct given_file){name, .bytes = arena_sized_text(&request->arena, bytes, size), .size = size},
        error);
}

int sandpool_request_add_host_file(sandpool_request *request, const char *name, const char *host_path,
                                   sandpool_error **error)
{
    struct stat status;
    if (stat(host_path, &status) < 0 || access(host_path, R_OK) < 0)
        return fail_errno(error, "cannot read %s", host_path);
    if (!S_ISREG(status.st_mode))
        return fail(error, SANDPOOL_E_INVALID, "%s is not a regular file, so it cannot go in the workspace", host_path);
    return request_add_file(request,
                            (struct given_file){name, arena_text(&request->arena, host_path),
                                                .size = (uint64_t)status.st_size,
                                                .executable = status.st_mode & S_IXUSR},
                            error);
}

void sandpool_request_keep_files(sandpool_request *request)
{
    request->keep_files = true;
}

void sandpool_request_check_only(sandpool_request *request)
{
    request->check_only = true;
}

void sandpool_request_on_output(sandpool_request *request, sandpool_output_fn *callback, void *context)
{
    request->output = callback;
    request->output_context = context;
}

void sandpool_request_on_progress(sandpool_request *request, sandpool_progress_fn *callback, void *context)
{
    request->watch.progress = callback;
    request->watch.context = context;
}

void sandpool_request_cancel(sandpool_request *request)
{
    int saved = errno;
    eventfd_write(request->cancel_event, 1);
    errno = saved;
}
