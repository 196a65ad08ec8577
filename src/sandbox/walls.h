/* Holds what a warden saw from inside against the profile. Engines drop limits without a word, so none is assumed. */
#pragma once

#include "sandbox/observation.h"

#define ENGINE_REMEDY "check the engine's settings, and any proxy or plugin that rewrites its requests"

enum wall {
    WALL_RUNTIME, /* without which the others are judged by the wrong measure */
    WALL_IDENTITY,
    WALL_CAPABILITIES,
    WALL_WARDEN,
    WALL_SIGNALS, /* without which no block can be ended */
    WALL_NETWORK,
    WALL_ROOT,
    WALL_DISK,
    WALL_MEMORY,
    WALL_CPU,
    WALL_PIDS,
    WALL_RLIMITS,
    WALLS
};

/* Fails with SANDPOOL_E_WALL, naming what is missing and its remedy. What was not reported is missing. */
int wall_check(enum wall wall, const struct profile *profile, const struct observation *seen, sandpool_error **error);

/* The same for each in turn. */
int walls_check(const struct profile *profile, const struct observation *seen, sandpool_error **error);
