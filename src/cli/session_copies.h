/* The actions of `sandpool session` for durable sessions, snapshots and the store. */
#pragma once

#include "cli/session_command.h"

extern const struct action copy_actions[];
