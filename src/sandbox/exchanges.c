/* The host's side of running a block and collecting its files. */
#include "base/clock.h"
#include "base/files.h"
#include "sandbox/sandbox.h"

#include <string.h>
#include <sys/timerfd.h>

/* The slowest transfer that is still waited for. */
enum { SLOWEST_BYTES_PER_MS = 256 };

/* About what a new sandbox would cost. */
enum { ABANDONED_MS = 300 };

static int send_body(struct conversation *conversation, const char *bytes, size_t size, sandpool_error **error)
{
    TRY(conversation_send_data(conversation, bytes, size, SANDBOX_PATIENCE_MS, error));
    frame_write(&conversation->outbox, FRAME_END, NULL, 0);
    return 0;
}

int sandbox_send_stdin(struct sandbox *sandbox, const char *bytes, size_t size, sandpool_error **error)
{
    frame_write(&sandbox->conversation.outbox, FRAME_STDIN, NULL, 0);
    return send_body(&sandbox->conversation, bytes, size, error);
}

int sandbox_await_stdin(struct sandbox *sandbox, sandpool_error **error)
{
    conversation_allow(&sandbox->conversation, SANDBOX_PATIENCE_MS);
    int failure = conversation_receive_done(&sandbox->conversation, -1, error);
    return failure > 0 ? fail(error, SANDPOOL_E_LIMIT, "the sandbox cannot hold stdin: %s; raise limits.memory",
                              strerror(failure))
                       : failure;
}

int sandbox_put_stdin(struct sandbox *sandbox, const struct buffer *bytes, sandpool_error **error)
{
    TRY(sandbox_send_stdin(sandbox, bytes->data, bytes->size, error));
    return sandbox_await_stdin(sandbox, error);
}

static int read_outcome(struct conversation *conversation, struct frame *frame, struct outcome *outcome,
                        sandpool_error **error)
{
    uint64_t ending = frame_number(frame);
    uint64_t value = frame_number(frame);
    uint64_t oom_kills = frame_number(frame);
    uint64_t cpu_us = frame_number(frame);
    uint64_t peak_kib = frame_number(frame);
    uint64_t interpreter = frame_number(frame);
    uint64_t wall_us = frame_number(frame);
    if (frame->type != FRAME_ENDED || !frame_complete(frame) || ending >= ENDING_KINDS || cpu_us > WIRE_MOST_USAGE ||
        peak_kib > WIRE_MOST_USAGE || wall_us > WIRE_MOST_USAGE ||
        value > (ending == ENDING_SIGNALLED ? 127 : UINT8_MAX))
        return conversation_fail_protocol(conversation, error);
    *outcome = (struct outcome){(enum ending)ending,      (int)value,  oom_kills > 0,   (int64_t)cpu_us,
                                (int64_t)peak_kib * 1024, interpreter, (int64_t)wall_us};
    return 0;
}

/* An earlier block's process may connect while policy's parser runs. */
static bool take_tunnel_frame(struct conversation *conversation, struct frame frame)
{
    if (conversation->proxy)
        return egress_receive(conversation->proxy, frame);
    struct tunnel_message message;
    return tunnel_read_frame(frame, &message);
}

static int follow_block(struct conversation *conversation, const struct execution *execution, struct outcome *outcome,
                        sandpool_error **error)
{
    conversation_allow(conversation, execution->timeout_ms + SANDBOX_PATIENCE_MS);
    bool has_gap = false;
    for (int cancel_fd = execution->cancel_fd;;) {
        struct frame frame;
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        int result = conversation_receive(conversation, cancel_fd, &frame, &cause);
        bool is_followed = execution->flags & RUN_IS_FOLLOWED;
        conversation->broken |= result < 0 && is_followed;
        if (result == SANDPOOL_E_CANCELLED && !is_followed) {
            frame_write(&conversation->outbox, FRAME_CANCEL, NULL, 0);
            conversation_allow(conversation, SANDBOX_PATIENCE_MS);
            cancel_fd = -1;
        } else if (result < 0) {
            return fail_with(error, &cause);
        } else if (frame.type == FRAME_SKIPPED && conversation->link->traits.is_stand_in) {
            sandpool_stream stream = frame_number(&frame) == 1 ? SANDPOOL_STDOUT : SANDPOOL_STDERR;
            if (!(has_gap = !execution->skip))
                execution->skip(execution->context, stream, frame_number(&frame));
        } else if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR) {
            if (has_gap)
                continue;
            /* Time spent on a slow reader is not the sandbox's. */
            int64_t before = clock_now();
            execution->output(execution->context, frame.type == FRAME_STDOUT ? SANDPOOL_STDOUT : SANDPOOL_STDERR,
                              frame.bytes, frame.size);
            conversation->deadline += clock_now() - before;
        } else if (frame.type == FRAME_TUNNEL) {
            if (!take_tunnel_frame(conversation, frame))
                return conversation_fail_protocol(conversation, error);
        } else if (frame.type == FRAME_DISPLAY && execution->display &&
                   execution->display->size + frame.size <= WIRE_MOST_DISPLAYED) {
            buffer_append(execution->display, frame.bytes, frame.size);
        } else {
            return read_outcome(conversation, &frame, outcome, error);
        }
    }
}

static void ask_for_files(struct sandbox *sandbox)
{
    struct buffer *out = &sandbox->conversation.outbox;
    size_t start = frame_begin(out, FRAME_COLLECT);
    frame_add_number(out, SANDPOOL_MAX_FILES);
    /* Sparse files and hard links can add up to far more than the workspace holds. */
    frame_add_number(out, (uint64_t)sandbox->profile->limits.workspace);
    frame_end(out, start);
    sandbox->files_are_coming = true;
}

int sandbox_send_execution(struct sandbox *sandbox, const struct execution *execution, sandpool_error **error)
{
    struct buffer *out = &sandbox->conversation.outbox;
    sandbox->libraries_were_used |= execution->server >= WIRE_PRELOADED_SERVER;
    size_t start = frame_begin(out, FRAME_RUN);
    frame_add_number(out, (uint64_t)execution->timeout_ms);
    frame_add_text(out, execution->path);
    frame_add_number(out, execution->flags | (execution->is_last ? RUN_IS_LAST : 0U));
    frame_add_number(out, execution->server);
    frame_add_list(out, execution->command->items, execution->command->count);
    frame_add_text(out, execution->cwd ? execution->cwd : "");
    for (size_t i = 0; i < COUNT(execution->variables); i++)
        frame_add_list(out, execution->variables[i].items, execution->variables[i].count);
    frame_add_number(out, execution->interpreter.kind);
    frame_add_number(out, execution->interpreter.place);
    frame_add_number(out, execution->interpreter.number);
    frame_add_text(out, execution->interpreter.folder ? execution->interpreter.folder : "");
    frame_add_number(out, (uint64_t)execution->limits.cpu_ms);
    frame_add_number(out, (uint64_t)execution->limits.own_ms);
    frame_add_number(out, (uint64_t)execution->limits.output);
    frame_end(out, start);
    TRY(send_body(&sandbox->conversation, execution->source, strlen(execution->source), error));
    if (execution->is_last)
        ask_for_files(sandbox);
    return 0;
}

int sandbox_await_execution(struct sandbox *sandbox, const struct execution *execution, struct outcome *outcome,
                            sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    const struct egress_list *list = &sandbox->profile->egress;
    AUTO(egress_close_p) struct egress_proxy *proxy = NULL;
    if (list->count > 0 && execution->log.record &&
        !(proxy = egress_open(list, execution->log, &conversation->outbox))) {
        conversation->broken = true;
        return fail_memory(error);
    }
    conversation->proxy = proxy;
    int followed = follow_block(conversation, execution, outcome, error);
    conversation->proxy = NULL;
    if (proxy && execution->trouble)
        buffer_append_text(execution->trouble, egress_trouble(proxy));
    return followed;
}

int sandbox_execute(struct sandbox *sandbox, const struct execution *execution, struct outcome *outcome,
                    sandpool_error **error)
{
    TRY(sandbox_send_execution(sandbox, execution, error));
    return sandbox_await_execution(sandbox, execution, outcome, error);
}

void sandbox_abandon_executions(struct sandbox *sandbox, size_t count)
{
    struct conversation *conversation = &sandbox->conversation;
    if (count == 0 || conversation->broken)
        return;
    AUTO(close_p) int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    bool is_timed =
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = ABANDONED_MS * 1000000L}, NULL) == 0;
    conversation_allow(conversation, SANDBOX_PATIENCE_MS);
    for (struct frame frame; is_timed && count > 0 && conversation_receive(conversation, timer, &frame, NULL) == 0;)
        count -= frame.type == FRAME_ENDED;
    conversation->broken |= count > 0;
}

int sandbox_run_command(struct sandbox *sandbox, struct texts command, sandpool_output_fn *output, void *context,
                        struct outcome *outcome, sandpool_error **error)
{
    const struct execution execution = {.command = &command,
                                        .path = "",
                                        .flags = RUN_WHOLE_COMMAND,
                                        .source = "",
                                        .timeout_ms = SANDBOX_PATIENCE_MS,
                                        .cancel_fd = -1,
                                        .output = output,
                                        .context = context};
    return sandbox_execute(sandbox, &execution, outcome, error);
}

static void drop_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    (void)context, (void)stream, (void)bytes, (void)size;
}

int sandbox_has_language(struct sandbox *sandbox, const struct language *language, sandpool_error **error)
{
    const char *words[] = {"sh", "-c", "command -v \"$0\"", language_first_program(language)};
    if (sandbox->probed == language)
        return sandbox->has_probed;
    struct outcome outcome = {0};
    TRY(sandbox_run_command(sandbox, (struct texts){words, COUNT(words)}, drop_output, NULL, &outcome, error));
    sandbox->probed = language;
    /* With no shell to ask, the language's own start will tell. */
    return sandbox->has_probed = outcome.ending != ENDING_EXITED || outcome.value == 0;
}

int sandbox_fail_program(const struct sandbox *sandbox, const struct language *language, const char *program,
                         int failure, sandpool_error **error)
{
    const char *image = buffer_text(&sandbox->image_name);
    if (failure == ENOENT)
        return fail(error, SANDPOOL_E_INVALID,
                    "the image %s has no '%s' for %s; give profile '%s' an image that has it, such as the one from "
                    "'sandpool image build --polyglot'",
                    image, program, language->name, sandbox->profile->name);
    return fail(error, SANDPOOL_E_INVALID,
                "cannot start '%s' in the image %s: %s; check languages.%s, and the profile's limits and 'exec'",
                program, image, strerror(failure), language->name);
}

int sandbox_fail_not_started(const struct sandbox *sandbox, const struct language *language, int failure,
                             sandpool_error **error)
{
    const char *program = language->command.items[0];
    if (language->is_optional)
        return sandbox_fail_program(sandbox, language, program, failure, error);
    if (failure == ENOENT)
        return fail(error, SANDPOOL_E_INVALID,
                    "the image %s has no '%s' to run %s blocks; use an image that has it, or set languages.%s.command",
                    buffer_text(&sandbox->image_name), program, language->name, language->name);
    return fail(error, SANDPOOL_E_INVALID,
                "cannot start '%s' in the image %s: %s; check languages.%s.command and the profile's limits", program,
                buffer_text(&sandbox->image_name), strerror(failure), language->name);
}

int sandbox_fail_folder(const char *cwd, int failure, sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_INVALID, "bad_cwd", "cwd '%.200s' %s", cwd,
                      failure == ENOENT    ? "does not exist"
                      : failure == ENOTDIR ? "is not a folder, or is a relative path with a link in it"
                      : failure == EACCES  ? "cannot be entered: permission denied"
                                           : "cannot be entered");
}

static int receive_file(struct conversation *conversation, struct frame frame, uint64_t *bytes_left,
                        const struct file_receiver *receiver, sandpool_error **error)
{
    const char *path = frame_text(&frame);
    uint64_t size = frame_number(&frame);
    if (!frame_complete(&frame) || !path_stays_inside(path) || size > *bytes_left)
        return conversation_fail_protocol(conversation, error);
    *bytes_left -= size;
    int64_t before = clock_now();
    TRY(receiver->begin(receiver->context, path, size, error));
    conversation->deadline += clock_now() - before + (int64_t)(size / SLOWEST_BYTES_PER_MS + 1) * 1000;
    for (;; size -= frame.size) {
        TRY(conversation_receive(conversation, -1, &frame, error));
        if (frame.type == FRAME_END)
            return receiver->end(receiver->context, error);
        if (frame.type != FRAME_DATA || frame.size > size)
            return conversation_fail_protocol(conversation, error);
        TRY(receiver->write(receiver->context, frame.bytes, frame.size, error));
    }
}

static int receive_files(struct conversation *conversation, struct frame frame, uint64_t bytes_left,
                         const struct file_receiver *receiver, uint64_t *left_out, sandpool_error **error)
{
    for (int files = 0; frame.type == FRAME_FILE && files < SANDPOOL_MAX_FILES; files++) {
        TRY(receive_file(conversation, frame, &bytes_left, receiver, error));
        TRY(conversation_receive(conversation, -1, &frame, error));
    }
    uint64_t count = frame_number(&frame);
    if (frame.type != FRAME_COLLECTED || !frame_complete(&frame) || count > INT32_MAX)
        return conversation_fail_protocol(conversation, error);
    *left_out = count;
    return 0;
}

int sandbox_collect(struct sandbox *sandbox, const struct file_receiver *receiver, uint64_t *left_out,
                    sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    if (!sandbox->files_are_coming)
        ask_for_files(sandbox);
    sandbox->files_are_coming = false;
    conversation_allow(conversation, SANDBOX_PATIENCE_MS);
    struct frame first;
    TRY(conversation_receive(conversation, -1, &first, error));
    int result =
        receive_files(conversation, first, (uint64_t)sandbox->profile->limits.workspace, receiver, left_out, error);
    conversation->broken |= result < 0;
    return result;
}
