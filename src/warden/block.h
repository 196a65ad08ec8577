/* Running one block, from its source arriving to the report of how it ended. */
#pragma once

#include "warden/settings.h"
#include "wire/frame.h"

/* Serves STDIN. The next block reads it. */
void block_receive_stdin(void);
void block_forget_stdin(void);

/* Serves RUN. */
void block_run(const struct settings *settings, struct frame *request);
