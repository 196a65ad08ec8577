/* What the actions of `sandpool session` share. */
#pragma once

#include "client/client.h"

struct session_command {
    bool json, stateful, durable, recursive, interactive, terminal, detach;
    const char *config, *profile, *name, *snapshot, *idle, *cwd, *timeout, *agent, *offset, *length, *depth;
    struct buffer variables, labels; /* of const char * */
    struct daemon daemon;
    const char *const *operands; /* after the action */
    size_t count;
};

/* A table of these ends with a NULL name. The first operand is a session, and the call is for that. */
struct action {
    const char *name;
    size_t least, most; /* operands */
    const char *method, *route;
    /* Gives the exit code, or fails. */
    int (*perform)(const struct session_command *command, struct daemon_call call, sandpool_error **error);
};

static inline int session_send(const struct session_command *command, struct daemon_call call, sandpool_error **error)
{
    return daemon_send(&command->daemon, &call, NULL, error);
}
