/* What a session is opened with. */
#pragma once

#include "session/keyed_state.h"

struct seed;

/* How a checkpoint went. For the first, nothing is written. */
enum saving { UNCHANGED, SAVED, SAVED_WITHOUT_VARIABLES };

struct session_options {
    const char *profile;
    bool stateful;      /* its Python blocks share one interpreter */
    const char *name;   /* NULL for none. While the tenant has a session of this name, that is given again */
    bool name_is_azure; /* an identifier of that protocol, which is not found in place of an id */
    struct texts variables, labels; /* each NAME=value */
    int64_t idle_ms;                /* 0 for the profile's */
    bool durable;
    const struct seed *seed;  /* what it starts with; may be NULL */
    const char *description;  /* makes it a keyed one: see keyed.h */
    struct keyed_rules rules; /* of that */
};
