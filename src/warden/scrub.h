/* Making a sandbox as new between sessions, and proving it. Failures are -errno. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>

/* Records what "as new" is. The last call before the first session counts. */
int scrub_take_baseline(const struct settings *settings);

/* Empties the writable mounts. The second also seeds HOME again. */
int scrub_empty(const struct settings *settings);
int scrub_clear(const struct settings *settings);

/* After a failure, `step` says what is in doubt, and the sandbox must serve no other session. */
int scrub(const struct settings *settings, const char **step);

/* Between a program's tests, once all its processes have gone: whether the files are as marks.h has them, and all else
 * is as a scrub would leave it. Once false, it stays so until the next mark. */
bool scrub_is_needless(const struct settings *settings);
