/* The host's side of each request in wire/protocol.h that follows set-up. */
#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"
#include "pool/sandbox.h"

#include <string.h>
#include <sys/param.h>

/* The slowest transfer that is still waited for. */
enum { SLOWEST_BYTES_PER_MS = 256 };

static int send_from_memory(struct conversation *conversation, struct payload payload, sandpool_error **error)
{
    for (size_t at = 0; at < payload.size; at += FRAME_CHUNK) {
        if (at > 0)
            TRY(conversation_flush(conversation, error));
        conversation_allow(conversation, SANDBOX_PATIENCE_MS);
        frame_write(&conversation->outbox, FRAME_DATA, payload.bytes + at, MIN(payload.size - at, FRAME_CHUNK));
    }
    return 0;
}

static int send_from_fd(struct conversation *conversation, int fd, int cancel_fd, sandpool_error **error)
{
    for (;;) {
        char chunk[FRAME_CHUNK];
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return got < 0 ? fail_errno(error, "cannot read a file for the workspace") : 0;
        TRY(send_from_memory(conversation, (struct payload){chunk, (size_t)got, -1}, error));
        TRY(conversation_flush(conversation, error));
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
    }
}

static int send_body(struct conversation *conversation, struct payload payload, int cancel_fd, sandpool_error **error)
{
    conversation_allow(conversation, SANDBOX_PATIENCE_MS);
    int result = payload.fd < 0 ? send_from_memory(conversation, payload, error)
                                : send_from_fd(conversation, payload.fd, cancel_fd, error);
    conversation->broken |= result < 0;
    frame_write(&conversation->outbox, FRAME_END, NULL, 0);
    return result;
}

/* Gives the warden's errno, or 0. */
static int receive_done(struct conversation *conversation, sandpool_error **error)
{
    struct frame frame;
    TRY(conversation_receive(conversation, -1, &frame, error));
    uint64_t failure = frame_number(&frame);
    frame_text(&frame);
    if (frame.type != FRAME_DONE || !frame_complete(&frame) || failure > UINT8_MAX)
        return conversation_fail_protocol(conversation, error);
    return (int)failure;
}

int sandbox_put_file(struct sandbox *sandbox, const char *path, bool executable, struct payload payload, int cancel_fd,
                     sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    size_t start = frame_begin(&conversation->outbox, FRAME_PUT);
    frame_add_text(&conversation->outbox, path);
    frame_add_number(&conversation->outbox, executable);
    frame_end(&conversation->outbox, start);
    TRY(send_body(conversation, payload, cancel_fd, error));
    int failure = receive_done(conversation, error);
    if (failure == ENOSPC)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%s does not fit in the workspace of %s; send less, or raise limits.workspace", path,
                    show_size(sandbox->profile->limits.workspace).text);
    if (failure > 0)
        return fail(error, SANDPOOL_E_INVALID, "cannot put %s in the workspace: %s", path, strerror(failure));
    return failure;
}

int sandbox_put_stdin(struct sandbox *sandbox, struct payload payload, sandpool_error **error)
{
    frame_write(&sandbox->conversation.outbox, FRAME_STDIN, NULL, 0);
    TRY(send_body(&sandbox->conversation, payload, -1, error));
    int failure = receive_done(&sandbox->conversation, error);
    return failure > 0 ? fail(error, SANDPOOL_E_LIMIT, "the sandbox cannot hold stdin: %s; raise limits.memory",
                              strerror(failure))
                       : failure;
}

static int read_outcome(struct conversation *conversation, struct frame *frame, struct outcome *outcome,
                        sandpool_error **error)
{
    uint64_t ending = frame_number(frame);
    uint64_t value = frame_number(frame);
    uint64_t oom_kills = frame_number(frame);
    if (frame->type != FRAME_ENDED || !frame_complete(frame) || ending >= ENDING_KINDS ||
        value > (ending == ENDING_SIGNALLED ? 127 : UINT8_MAX))
        return conversation_fail_protocol(conversation, error);
    *outcome = (struct outcome){(enum ending)ending, (int)value, oom_kills > 0};
    return 0;
}

static int follow_block(struct conversation *conversation, const struct execution *execution, struct outcome *outcome,
                        sandpool_error **error)
{
    conversation_allow(conversation, execution->timeout_ms + SANDBOX_PATIENCE_MS);
    for (int cancel_fd = execution->cancel_fd;;) {
        struct frame frame;
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        int result = conversation_receive(conversation, cancel_fd, &frame, &cause);
        if (result == SANDPOOL_E_CANCELLED) {
            frame_write(&conversation->outbox, FRAME_CANCEL, NULL, 0);
            conversation_allow(conversation, SANDBOX_PATIENCE_MS);
            cancel_fd = -1;
        } else if (result < 0) {
            return fail_with(error, &cause);
        } else if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR) {
            /* Time spent on a slow reader is not the sandbox's. */
            int64_t before = clock_now();
            execution->output(execution->context, frame.type == FRAME_STDOUT ? SANDPOOL_STDOUT : SANDPOOL_STDERR,
                              frame.bytes, frame.size);
            conversation->deadline += clock_now() - before;
        } else {
            return read_outcome(conversation, &frame, outcome, error);
        }
    }
}

int sandbox_execute(struct sandbox *sandbox, const struct execution *execution, struct outcome *outcome,
                    sandpool_error **error)
{
    struct buffer *out = &sandbox->conversation.outbox;
    size_t start = frame_begin(out, FRAME_RUN);
    frame_add_number(out, (uint64_t)execution->timeout_ms);
    frame_add_text(out, execution->path);
    frame_add_number(out, execution->source_stays);
    frame_add_list(out, execution->command->items, execution->command->count);
    frame_end(out, start);
    TRY(send_body(&sandbox->conversation, execution->source, -1, error));
    return follow_block(&sandbox->conversation, execution, outcome, error);
}

static int receive_file(struct conversation *conversation, struct frame frame, uint64_t *bytes_left,
                        const struct file_receiver *receiver, int cancel_fd, sandpool_error **error)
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
        TRY(conversation_receive(conversation, cancel_fd, &frame, error));
        if (frame.type == FRAME_END)
            return receiver->end(receiver->context, error);
        if (frame.type != FRAME_DATA || frame.size > size)
            return conversation_fail_protocol(conversation, error);
        TRY(receiver->write(receiver->context, frame.bytes, frame.size, error));
    }
}

static int receive_files(struct conversation *conversation, uint64_t bytes_left, const struct file_receiver *receiver,
                         int cancel_fd, uint64_t *left_out, sandpool_error **error)
{
    struct frame frame;
    TRY(conversation_receive(conversation, cancel_fd, &frame, error));
    for (int files = 0; frame.type == FRAME_FILE && files < SANDPOOL_MAX_FILES; files++) {
        TRY(receive_file(conversation, frame, &bytes_left, receiver, cancel_fd, error));
        TRY(conversation_receive(conversation, cancel_fd, &frame, error));
    }
    uint64_t count = frame_number(&frame);
    if (frame.type != FRAME_COLLECTED || !frame_complete(&frame) || count > INT32_MAX)
        return conversation_fail_protocol(conversation, error);
    *left_out = count;
    return 0;
}

int sandbox_collect(struct sandbox *sandbox, const struct file_receiver *receiver, int cancel_fd, uint64_t *left_out,
                    sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    /* Sparse files and hard links can add up to far more than the workspace holds. */
    uint64_t most_bytes = (uint64_t)sandbox->profile->limits.workspace;
    size_t start = frame_begin(&conversation->outbox, FRAME_COLLECT);
    frame_add_number(&conversation->outbox, SANDPOOL_MAX_FILES);
    frame_add_number(&conversation->outbox, most_bytes);
    frame_end(&conversation->outbox, start);
    conversation_allow(conversation, SANDBOX_PATIENCE_MS);
    int result = receive_files(conversation, most_bytes, receiver, cancel_fd, left_out, error);
    conversation->broken |= result < 0;
    return result;
}
