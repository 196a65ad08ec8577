#include "sandbox/python.h"

#include "base/text.h"
#include "sandbox/endings.h"

static int start_server(struct sandbox *sandbox, const struct language *python, enum wire_server kind,
                        const char *preload, int cancel_fd, sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    struct buffer *out = &conversation->outbox;
    size_t start = frame_begin(out, FRAME_SERVE);
    frame_add_number(out, kind);
    frame_add_text(out, preload);
    frame_add_number(out, python->command.count + 1);
    for (size_t i = 0; i < python->command.count; i++)
        frame_add_text(out, python->command.items[i]);
    buffer_printf(out, "%s/" WIRE_UNNAMED_BLOCK "%s%c", sandbox->profile->workspace, python->extension, 0);
    frame_add_number(out, sandbox->was_unloaded);
    frame_end(out, start);
    conversation_allow(conversation, WIRE_SERVER_START_MS + SANDBOX_PATIENCE_MS);
    int failure = conversation_receive_done(conversation, cancel_fd, error);
    TRY(failure);
    if (failure == 0 && kind == WIRE_CELL_SERVER)
        sandbox->has_cell_server = true;
    else if (failure == 0)
        sandbox->best_server = kind;
    return 0;
}

static int start_preloaded_server(struct sandbox *sandbox, int cancel_fd, sandpool_error **error)
{
    const struct texts *preload = &sandbox->profile->python.preload;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < preload->count; i++)
        buffer_printf(&names, "%s ", preload->items[i]);
    return names.size ? start_server(sandbox, sandbox->python, WIRE_PRELOADED_SERVER, names.data, cancel_fd, error) : 0;
}

int python_start_servers(struct sandbox *sandbox, const sandpool_config *config, int cancel_fd, sandpool_error **error)
{
    const struct python_settings *settings = &sandbox->profile->python;
    const struct language *python = config_language(config, "python");
    if (!settings->fork_server || !profile_allows(sandbox->profile, python))
        return 0;
    sandbox->python = python;
    TRY(start_server(sandbox, python, WIRE_PLAIN_SERVER, "", cancel_fd, error));
    if (sandbox->best_server == WIRE_NO_SERVER)
        return 0;
    TRY(start_preloaded_server(sandbox, cancel_fd, error));
    TRY(endings_compare(sandbox, cancel_fd, &sandbox->fork_fault, error));
    sandbox->libraries_were_used = false;
    if (sandbox->fork_fault)
        return start_server(sandbox, python, WIRE_NO_SERVER, "", cancel_fd, error);
    return settings->cell_server && sandbox->best_server == WIRE_PRELOADED_SERVER
               ? start_server(sandbox, python, WIRE_CELL_SERVER, "", cancel_fd, error)
               : 0;
}

static bool is_preloaded(const struct texts *preload, const char *word, size_t length)
{
    for (size_t i = 0; i < preload->count; i++)
        if (strcspn(preload->items[i], ".") == length && strncmp(preload->items[i], word, length) == 0)
            return true;
    return false;
}

/* A wrong guess costs only time. */
static bool imports_preloaded(const struct texts *preload, const char *code)
{
    bool in_import = false;
    for (size_t length = 0; *code; code += length ? length : 1) {
        length = strspn(code, NAME_LETTERS);
        if (in_import && length > 0 && is_preloaded(preload, code, length))
            return true;
        if ((length == 6 && text_starts_with(code, "import")) || (length == 4 && text_starts_with(code, "from")))
            in_import = true;
        in_import &= *code != '\n';
    }
    return false;
}

/* Ways in which a block can change how the libraries load, or see that they already have. */
static bool may_prepare_imports(const char *code)
{
    static const char *const signs[] = {"environ",
                                        "putenv",
                                        "dotenv",
                                        "sys.path",
                                        "sys.modules",
                                        "meta_path",
                                        "matplotlibrc",
                                        "simplefilter(\"error",
                                        "simplefilter('error",
                                        "filterwarnings(\"error",
                                        "filterwarnings('error",
                                        ".py\"",
                                        ".py'"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (strstr(code, signs[i]))
            return true;
    return false;
}

enum wire_server python_choose_server(const struct sandbox *sandbox, const struct language *language, const char *code,
                                      bool is_judged)
{
    if (language != sandbox->python || sandbox->best_server == WIRE_NO_SERVER)
        return WIRE_NO_SERVER;
    /* A fork tells the block's objects from the server's by their not being frozen. */
    if (strstr(code, "gc.freeze") || strstr(code, "gc.unfreeze"))
        return WIRE_NO_SERVER;
    /* A hook can raise SystemExit while the top level returns, which a fork would take for a clean end. */
    if (strstr(code, "settrace") || strstr(code, "setprofile") || strstr(code, "monitoring"))
        return WIRE_NO_SERVER;
    bool preloaded =
        !is_judged && imports_preloaded(&sandbox->profile->python.preload, code) && !may_prepare_imports(code);
    return !preloaded ? WIRE_PLAIN_SERVER : sandbox->was_unloaded ? WIRE_PRELOADED_SERVER : sandbox->best_server;
}

bool python_may_unload(const struct sandbox *sandbox)
{
    return sandbox->best_server == WIRE_PRELOADED_SERVER && !sandbox->libraries_were_used;
}

int python_unload(struct sandbox *sandbox, sandpool_error **error)
{
    sandbox->was_unloaded = true;
    sandbox->has_cell_server = false;
    sandbox->best_server = WIRE_PLAIN_SERVER;
    frame_write(&sandbox->conversation.outbox, FRAME_UNLOAD, NULL, 0);
    conversation_allow(&sandbox->conversation, SANDBOX_PATIENCE_MS);
    TRY(conversation_receive_done(&sandbox->conversation, -1, error));
    return 0;
}

int python_load_again(struct sandbox *sandbox, enum wire_server wanted, sandpool_error **error)
{
    if (wanted != WIRE_PRELOADED_SERVER || !sandbox->was_unloaded || sandbox->libraries_were_used)
        return 0;
    return start_preloaded_server(sandbox, -1, error);
}

enum wire_server python_choose_cell_server(const struct sandbox *sandbox, const struct language *language,
                                           const char *code)
{
    return sandbox->has_cell_server && language == sandbox->python && !may_prepare_imports(code) ? WIRE_CELL_SERVER
                                                                                                 : WIRE_NO_SERVER;
}

static enum wire_server choose_inspector(const struct sandbox *sandbox, const struct language *python,
                                         const char *question)
{
    if (sandbox->best_server == WIRE_NO_SERVER || python != sandbox->python)
        return WIRE_NO_SERVER;
    return sandbox->has_cell_server && text_starts_with(question, "cell") ? WIRE_CELL_SERVER : WIRE_PLAIN_SERVER;
}

static void add_to_report(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct buffer *report = context;
    if (stream == SANDPOOL_STDOUT && report->size < PYTHON_MOST_REPORT_BYTES)
        buffer_append(report, bytes, size);
}

int python_inspect(struct sandbox *sandbox, const struct language *python, const char *question, int cancel_fd,
                   struct buffer *report, sandpool_error **error)
{
    const struct execution execution = {
        .command = &python->command,
        .path = "",
        .flags = RUN_INSPECT,
        .source = question,
        .variables = {{(const char *[]){WIRE_INSPECTOR_VARIABLE}, 1}},
        .server = choose_inspector(sandbox, python, question),
        .timeout_ms = PYTHON_INSPECTION_MS,
        .cancel_fd = cancel_fd,
        .output = add_to_report,
        .context = report,
    };
    struct outcome outcome;
    TRY(sandbox_execute(sandbox, &execution, &outcome, error));
    if (outcome.ending == ENDING_CANCELLED)
        return fail_cancelled(error);
    return outcome.ending == ENDING_NOT_STARTED ? sandbox_fail_not_started(sandbox, python, outcome.value, error) : 0;
}
