/* Running one block, from its source arriving to the report of how it ended. */
#pragma once

#include "warden/settings.h"
#include "wire/frame.h"

/* Serves RUN. */
void block_run(const struct settings *settings, struct frame *request);
