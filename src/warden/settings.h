/* What the host said in SETUP. It does not change afterwards. */
#pragma once

#include "wire/protocol.h"

#include <stdint.h>

struct settings {
    char *workspace;
    char *home;
    char *skeleton;
    char **environment;
    char **writable;
    uint64_t rlimits[WIRE_RLIMITS];
};
