#include "sandbox/state.h"

#include "base/clock.h"
#include "sandbox/python.h"

#include <string.h>
#include <sys/param.h>

/* The slowest that a warden may read its files, or send them. */
enum { SLOWEST_BYTES_PER_MS = 4096 };

/* What a sink is given, up to its first failure. */
struct delivery {
    const struct byte_sink *sink;
    uint64_t room;
    bool is_too_large;
    sandpool_error *failure;
};

static void delivery_free(struct delivery *delivery)
{
    sandpool_error_free(delivery->failure);
}

static void deliver(struct delivery *delivery, const void *bytes, size_t size)
{
    delivery->is_too_large |= size > delivery->room;
    delivery->room -= MIN(size, delivery->room);
    if (!delivery->is_too_large && !delivery->failure)
        delivery->sink->write(delivery->sink->context, bytes, size, &delivery->failure);
}

/* An empty file takes no space in its mount, but does take some of the sandbox's memory. */
uint64_t profile_most_file_bytes(const struct profile *profile)
{
    uint64_t most = (uint64_t)profile->limits.memory;
    struct tmpfs each;
    for (size_t i = 0; profile_writable(profile, i, &each); i++)
        most += (uint64_t)each.size;
    return most;
}

uint64_t profile_most_variable_bytes(const struct profile *profile)
{
    return (uint64_t)profile->limits.memory;
}

static int64_t patience_for_files(const struct sandbox *sandbox)
{
    return SANDBOX_PATIENCE_MS + (int64_t)(profile_most_file_bytes(sandbox->profile) / SLOWEST_BYTES_PER_MS);
}

int sandbox_pause(struct sandbox *sandbox, bool pauses, sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    size_t start = frame_begin(&conversation->outbox, FRAME_PAUSE);
    frame_add_number(&conversation->outbox, pauses);
    frame_end(&conversation->outbox, start);
    conversation_allow(conversation, SANDBOX_PATIENCE_MS);
    TRY(conversation_receive_done(conversation, -1, error));
    return 0;
}

static int receive_files(struct conversation *conversation, struct delivery *delivery, sandpool_error **error)
{
    for (;;) {
        struct frame frame;
        TRY(conversation_receive(conversation, -1, &frame, error));
        if (frame.type == FRAME_END)
            return 0;
        int64_t before = clock_now();
        if (frame.type == FRAME_DATA)
            deliver(delivery, frame.bytes, frame.size);
        if (frame.type != FRAME_DATA || delivery->is_too_large)
            return conversation_fail_protocol(conversation, error);
        conversation->deadline += clock_now() - before;
    }
}

int sandbox_save_files(struct sandbox *sandbox, const struct byte_sink *sink, struct sandbox_survey *survey,
                       sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    AUTO(delivery_free) struct delivery delivery = {sink, .room = profile_most_file_bytes(sandbox->profile)};
    struct frame frame;
    frame_write(&conversation->outbox, sink ? FRAME_SAVE : FRAME_SURVEY, NULL, 0);
    conversation_allow(conversation, patience_for_files(sandbox));
    TRY(sink ? receive_files(conversation, &delivery, error) : 0);
    TRY(conversation_receive(conversation, -1, &frame, error));
    survey->fingerprint = frame_number(&frame);
    survey->left_out = (int64_t)(frame_number(&frame) & INT32_MAX);
    survey->processes = (int64_t)(frame_number(&frame) & INT32_MAX);
    if (frame.type != FRAME_SURVEYED || !frame_complete(&frame))
        return conversation_fail_protocol(conversation, error);
    return delivery.failure ? fail_with(error, &delivery.failure) : 0;
}

/* Gives the warden's errno or 0, and appends its step. The body is ended also when the source fails. */
static int send_request(struct sandbox *sandbox, enum frame_type request, struct byte_source source,
                        struct buffer *step, sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    AUTO(sandpool_error_free_p) sandpool_error *unread = NULL;
    const void *bytes = NULL;
    struct frame frame;
    frame_write(&conversation->outbox, request, NULL, 0);
    for (ssize_t size = 0; (size = source.read(source.context, &bytes, &unread)) > 0;)
        TRY(conversation_send_data(conversation, bytes, (size_t)size, SANDBOX_PATIENCE_MS, error));
    frame_write(&conversation->outbox, FRAME_END, NULL, 0);
    conversation_allow(conversation, patience_for_files(sandbox));
    TRY(conversation_receive(conversation, -1, &frame, error));
    int failure = conversation_read_done(conversation, frame, error);
    frame_number(&frame);
    buffer_append_text(step, frame_text(&frame));
    return failure >= 0 && unread ? fail_with(error, &unread) : failure;
}

int sandbox_restore_files(struct sandbox *sandbox, struct byte_source source, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer name = {0};
    int failure = send_request(sandbox, FRAME_RESTORE, source, &name, error);
    if (failure == ENOMEM || failure == EMFILE || failure == ENFILE || failure == EIO) {
        sandbox->conversation.broken = true;
        return fail(error, SANDPOOL_E_SANDBOX, "the sandbox could not take the checkpoint's files: %s",
                    strerror(failure));
    }
    if (failure == ENOSPC || failure == ENODEV)
        return fail_named(error, SANDPOOL_E_INVALID, "checkpoint_too_large",
                          failure == ENOSPC ? "the checkpoint's files do not fit profile '%s', from '%.200s' on; raise "
                                              "limits.workspace or limits.tmp"
                                            : "the checkpoint has files where profile '%s' has no writable folder; add "
                                              "%.200s to its tmpfs",
                          sandbox->profile->name, buffer_text(&name));
    return failure > 0 ? fail_named(error, SANDPOOL_E_INVALID, "checkpoint_damaged",
                                    "the checkpoint is damaged: its entry '%.200s' cannot be made: %s",
                                    buffer_text(&name), strerror(failure))
                       : failure;
}

static void on_output(void *delivery, sandpool_stream stream, const void *bytes, size_t size)
{
    if (delivery && stream == SANDPOOL_STDOUT)
        deliver(delivery, bytes, size);
}

static int run_cell(struct sandbox *sandbox, struct variables_order *order, unsigned flags, struct delivery *delivery,
                    sandpool_error **error)
{
    const struct execution execution = {
        .command = &order->python->command,
        .path = "",
        .flags = flags,
        .source = "",
        .variables = {order->environment},
        .server = order->environment.count ? WIRE_NO_SERVER : python_choose_cell_server(sandbox, order->python, ""),
        .timeout_ms = sandbox->profile->limits.timeout,
        .cancel_fd = order->cancel_fd,
        .interpreter = order->interpreter,
        .display = order->left_out,
        .output = on_output,
        .context = delivery,
    };
    struct outcome outcome;
    TRY(sandbox_execute(sandbox, &execution, &outcome, error));
    if (outcome.ending == ENDING_CANCELLED)
        return fail_cancelled(error);
    order->interpreter.number = outcome.interpreter;
    if (outcome.ending != ENDING_EXITED || !outcome.interpreter)
        return 0;
    return outcome.value == SAVED_BESIDE_THREADS ? SAVED_BESIDE_THREADS : outcome.value == 0;
}

int sandbox_save_variables(struct sandbox *sandbox, struct variables_order *order, bool is_last, struct byte_sink sink,
                           sandpool_error **error)
{
    AUTO(delivery_free) struct delivery delivery = {&sink, .room = *order->room};
    uint64_t expected = order->interpreter.number;
    int is_saved = run_cell(sandbox, order, is_last ? RUN_LEAVES : RUN_SAVES, &delivery, error);
    *order->room = delivery.room;
    TRY(is_saved);
    if (delivery.failure)
        return fail_with(error, &delivery.failure);
    return !delivery.is_too_large && order->interpreter.number == expected ? is_saved : 0;
}

int sandbox_load_variables(struct sandbox *sandbox, struct variables_order *order, bool salvages,
                           struct byte_source source, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer step = {0};
    int failure = send_request(sandbox, FRAME_STDIN, source, &step, error);
    TRY(failure);
    /* Also after a failure, since the cell is what takes that stdin away. */
    int is_loaded = run_cell(sandbox, order, salvages ? RUN_SALVAGES : RUN_LOADS, NULL, error);
    return is_loaded > 0 ? failure == 0 : is_loaded;
}
