/* Replacing a profile's sandboxes. A new one is started and checked before any old one is retired. */
#pragma once

#include "pool/state.h"

/* Under the lock: starts a rotation that is due, counting those scheduled between the two times. */
void rotation_tend(sandpool_pool *pool, time_t from, time_t to);
