/* Putting a checkpoint's files back. */
#pragma once

#include "warden/settings.h"

/* Serves RESTORE. */
void restore_files(const struct settings *settings);
