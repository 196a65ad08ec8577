/* The parts of a request that are not its code: where and with what it runs, a process's command, and a new session. */
#include "run/surroundings.h"

#include "base/text.h"
#include "base/units.h"
#include "session/copies.h"
#include "session/files.h"
#include "session/processes.h"
#include "session/sessions.h"
#include "session/snapshots.h"

#include <ctype.h>

enum { MOST_VARIABLE_BYTES = 64 << 10, MOST_COMMAND_BYTES = 120 << 10, MOST_LABELS = 32, LONGEST_LABEL = 256 };

static int keep(sandpool_request *request, const char *text, const char **target, sandpool_error **error)
{
    const char *copy = arena_text(&request->arena, text);
    if (!copy)
        return fail_memory(error);
    *target = copy;
    return 0;
}

int sandpool_request_set_cwd(sandpool_request *request, const char *folder, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer clean = {0};
    buffer_append_text(&clean, text_equal(folder, ".") ? "" : folder + (text_starts_with(folder, "./") ? 2 : 0));
    while (clean.size > 1 && clean.data[clean.size - 1] == '/')
        buffer_truncate(&clean, clean.size - 1);
    TRY(clean.failed ? fail_memory(error) : session_check_path(buffer_text(&clean), error));
    request->cwd = NULL;
    return clean.size ? keep(request, clean.data, &request->cwd, error) : 0;
}

int sandpool_request_set_context(sandpool_request *request, const char *context, sandpool_error **error)
{
    return keep(request, context, &request->context, error);
}

/* A later one takes the place of an earlier one of that name. */
static int set_pair(sandpool_request *request, struct buffer *pairs, const char *name, const char *value,
                    sandpool_error **error)
{
    AUTO(buffer_free) struct buffer pair = {0};
    const char *copy = NULL;
    buffer_printf(&pair, "%s=%s", name, value);
    TRY(pair.failed || !buffer_reserve(pairs, sizeof copy) ? fail_memory(error)
                                                           : keep(request, pair.data, &copy, error));
    for (size_t i = 0; i < BUFFER_COUNT(pairs, const char *); i++) {
        if (strncmp(BUFFER_ITEMS(pairs, const char *)[i], copy, strlen(name) + 1) == 0) {
            BUFFER_ITEMS(pairs, const char *)[i] = copy;
            return 0;
        }
    }
    buffer_append(pairs, (const void *)&copy, sizeof copy);
    return 0;
}

int sandpool_request_set_variable(sandpool_request *request, const char *name, const char *value,
                                  sandpool_error **error)
{
    enum { MOST_VARIABLES = 1000 };
    size_t size = strlen(name) + strlen(value) + 2;
    if (!*name || isdigit((unsigned char)*name) || name[strspn(name, NAME_LETTERS)])
        return fail(error, SANDPOOL_E_INVALID, "'%.80s' is not a variable's name, which has letters, digits and _",
                    name);
    if (size > MOST_VARIABLE_BYTES - request->variable_bytes || request_variables(request).count == MOST_VARIABLES)
        return fail(error, SANDPOOL_E_LIMIT, "env holds more than %d variables or %s, which is the limit",
                    MOST_VARIABLES, show_size(MOST_VARIABLE_BYTES).text);
    request->variable_bytes += size;
    return set_pair(request, &request->variables, name, value, error);
}

static int check_command(size_t size, sandpool_error **error)
{
    return size <= MOST_COMMAND_BYTES
               ? 0
               : fail(error, SANDPOOL_E_LIMIT, "a command may be %s long; put a longer one in a file",
                      show_size(MOST_COMMAND_BYTES).text);
}

int sandpool_request_set_argv(sandpool_request *request, const char *const *argv, sandpool_error **error)
{
    struct texts words = {0};
    size_t size = 0;
    for (; argv[words.count]; words.count++)
        size += strlen(argv[words.count]) + 1;
    if (words.count == 0 || !*argv[0])
        return fail(error, SANDPOOL_E_INVALID, "argv needs at least the program's name");
    TRY(check_command(size, error));
    if (!(words.items = arena_alloc(&request->arena, words.count * sizeof *argv)))
        return fail_memory(error);
    for (size_t i = 0; i < words.count; i++)
        TRY(keep(request, argv[i], &words.items[i], error));
    request->argv = words;
    return 0;
}

int sandpool_request_set_shell_line(sandpool_request *request, const char *line, sandpool_error **error)
{
    TRY(check_command(strlen(line), error));
    return keep(request, line, &request->shell_line, error);
}

int sandpool_request_set_terminal(sandpool_request *request, unsigned rows, unsigned columns, sandpool_error **error)
{
    TRY(process_check_size(rows, columns, error));
    request->rows = rows;
    request->columns = columns;
    return 0;
}

void sandpool_request_open_stdin(sandpool_request *request)
{
    request->has_open_stdin = true;
}

int sandpool_request_set_session_name(sandpool_request *request, const char *name, sandpool_error **error)
{
    if (!is_session_name(name))
        return fail(
            error, SANDPOOL_E_INVALID,
            "'%.80s' is not a session's name, which has up to 63 letters, digits, '_', '.' and '-', starts with a "
            "letter or a digit, and is neither 'new' nor like an id",
            name);
    return keep(request, name, &request->session_name, error);
}

int sandpool_request_set_session_idle(sandpool_request *request, double seconds, sandpool_error **error)
{
    if (!(seconds >= 1 && seconds <= 1e9))
        return fail(error, SANDPOOL_E_INVALID,
                    "the idle time must be at least a second, and within the profile's session.idle");
    request->session_idle_ms = (int64_t)(seconds * 1000);
    return 0;
}

int sandpool_request_add_session_label(sandpool_request *request, const char *name, const char *value,
                                       sandpool_error **error)
{
    if (!is_name(name))
        return fail(error, SANDPOOL_E_INVALID,
                    "'%.80s' is not a label's name, which has up to 63 letters, digits and _+#.-", name);
    if (strlen(value) > LONGEST_LABEL || BUFFER_COUNT(&request->labels, const char *) == MOST_LABELS)
        return fail(error, SANDPOOL_E_LIMIT, "a session has at most %d labels, of up to %d bytes each", MOST_LABELS,
                    LONGEST_LABEL);
    return set_pair(request, &request->labels, name, value, error);
}

void sandpool_request_make_stateful(sandpool_request *request)
{
    request->stateful = true;
}

void sandpool_request_make_durable(sandpool_request *request)
{
    request->durable = true;
}

int sandpool_request_set_snapshot(sandpool_request *request, const char *snapshot, sandpool_error **error)
{
    return keep(request, snapshot, &request->snapshot, error);
}

struct session_options request_session_options(const sandpool_request *request)
{
    return (struct session_options){
        request->profile,
        request->stateful,
        request->session_name,
        .variables = request_variables(request),
        .labels = {BUFFER_ITEMS(&request->labels, const char *), BUFFER_COUNT(&request->labels, const char *)},
        .idle_ms = request->session_idle_ms,
        .description = request->note,
        .durable = request->durable,
        .rules = request->rules,
    };
}

int request_open_session(const struct caller *caller, const sandpool_request *request, struct id *id,
                         sandpool_error **error)
{
    const struct session_options options = request_session_options(request);
    return request->snapshot ? session_open_from(caller, request->snapshot, options, id, error)
                             : session_open(caller, options, id, error);
}

int sandpool_session_import(sandpool_pool *pool, const sandpool_request *request, int fd,
                            char id[SANDPOOL_SESSION_ID_SIZE], sandpool_error **error)
{
    struct id made;
    TRY(session_import(&(struct caller){pool, .cancel_fd = request->watch.cancel_fd, .route = "library"},
                       request_session_options(request),
                       (struct byte_source){read_from_fd, &(struct fd_source){.fd = fd}}, &made, error));
    memcpy(id, made.text, sizeof made.text);
    return 0;
}

int sandpool_session_open_with(sandpool_pool *pool, const sandpool_request *request, char id[SANDPOOL_SESSION_ID_SIZE],
                               sandpool_error **error)
{
    struct id made;
    TRY(request_open_session(&(struct caller){pool, .cancel_fd = request->watch.cancel_fd, .route = "library"}, request,
                             &made, error));
    memcpy(id, made.text, sizeof made.text);
    return 0;
}
