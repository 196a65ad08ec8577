/* The actions of `sandpool session` for processes and ports. */
#pragma once

#include "cli/session_command.h"

extern const struct action process_actions[];
