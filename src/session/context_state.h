/* What a session keeps of its contexts. contexts.h has what is done with them. */
#pragma once

#include "base/id.h"
#include "config/config.h"
#include "wire/protocol.h"

struct context {
    struct id id;                    /* for a language's default context, the language's name */
    const struct language *language; /* NULL for a free place */
    enum wire_cell kind;
    size_t place;
    char folder[256];     /* "" for the workspace */
    uint64_t interpreter; /* its number in the sandbox, as last heard; 0 for none */
    uint64_t generation;  /* differs after a restart */
    int64_t cells;        /* since then */
};

/* Start with a zeroed one. It is under the lock of the sessions' table. */
struct contexts {
    struct context places[WIRE_INTERPRETERS];
    struct language typescript; /* where the config has none */
    uint64_t generations;
};
