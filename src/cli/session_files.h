/* The actions of `sandpool session` for files. */
#pragma once

#include "cli/session_command.h"

extern const struct action file_actions[];
