/* Where programs lie on the profile's PATH. Each folder that lacks one costs a start several look-ups, so this
 * remembers the answers that cannot change: those from the image's read-only folders. */
#pragma once

#include "warden/settings.h"

/* The first file of that name on the PATH, valid until the next call. NULL where only a search can tell.
 * `variables` are the program's own, which may set another PATH. */
const char *program_find(const struct settings *settings, char **variables, const char *name);

void programs_forget(void);
