/* Ending the sessions that have been idle too long, or have lost their sandbox, their tenant or their generation. */
#pragma once

#include "session/table.h"

/* Under the lock, before each session: starts the thread that does so, once. */
int expiry_start(struct sessions *table, sandpool_error **error);

/* Stops that, and ends every session. */
void expiry_end_all(struct sessions *table);
