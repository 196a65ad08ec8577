/* The host's side of what happens to a sandbox between runs. */
#include "sandbox/sandbox.h"

#include "base/clock.h"

enum { RETIRING_PATIENCE_MS = 3000 };

static void read_verdict(struct sandbox *sandbox, struct frame frame)
{
    struct frame fields = frame;
    frame_number(&fields);
    if (!sandbox->scrubbing || conversation_read_done(&sandbox->conversation, frame, NULL) != 0) {
        snprintf(sandbox->doubt, sizeof sandbox->doubt, "%s", frame_text(&fields));
        sandbox->conversation.broken = true;
    }
    sandbox->scrubbing = false;
}

void sandbox_begin_scrub(struct sandbox *sandbox)
{
    frame_write(&sandbox->conversation.outbox, FRAME_SCRUB, NULL, 0);
    conversation_allow(&sandbox->conversation, SANDBOX_PATIENCE_MS);
    sandbox->scrubbing = true;
    sandbox->libraries_were_used = false;
    sandbox_condition(sandbox);
}

enum sandbox_condition sandbox_condition(struct sandbox *sandbox)
{
    struct conversation *conversation = &sandbox->conversation;
    struct frame frame;
    while (!conversation->broken && conversation_try_receive(conversation, &frame) > 0)
        read_verdict(sandbox, frame);
    conversation->broken |= sandbox->scrubbing && clock_now() > conversation->deadline;
    return conversation->broken ? SANDBOX_UNFIT : sandbox->scrubbing ? SANDBOX_SCRUBBING : SANDBOX_FIT;
}

bool sandbox_await_scrub(struct sandbox *sandbox)
{
    struct frame frame;
    if (sandbox->scrubbing && conversation_receive(&sandbox->conversation, -1, &frame, NULL) == 0)
        read_verdict(sandbox, frame);
    return !sandbox->conversation.broken;
}

static int kill_processes(struct sandbox *sandbox, int64_t patience_ms, sandpool_error **error)
{
    frame_write(&sandbox->conversation.outbox, FRAME_RESTART, NULL, 0);
    conversation_allow(&sandbox->conversation, patience_ms);
    TRY(conversation_receive_done(&sandbox->conversation, -1, error));
    return 0;
}

int sandbox_kill_processes(struct sandbox *sandbox, sandpool_error **error)
{
    return kill_processes(sandbox, SANDBOX_PATIENCE_MS, error);
}

void sandbox_retire(struct sandbox *sandbox)
{
    struct link *link = sandbox->conversation.link;
    conversation_allow(&sandbox->conversation, RETIRING_PATIENCE_MS);
    /* Under gVisor, code can answer in the warden's name. */
    link->is_at_rest = !link->traits.is_gvisor && !sandbox_is_broken(sandbox) && sandbox_await_scrub(sandbox) &&
                       kill_processes(sandbox, RETIRING_PATIENCE_MS, NULL) == 0;
    sandbox_destroy(sandbox);
}
