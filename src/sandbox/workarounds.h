/* Hosts on which a sandbox cannot start as it usually does: how to tell, and what to do. */
#pragma once

#include "sandbox/observation.h"

/* The set of enum workaround that a start calls for. `last_words` are those of a sandbox that ended before it was set
 * up, or "". No workaround lifts a wall, so a forged sign gains nothing. */
unsigned workarounds_called_for(const struct observation *seen, const char *last_words);

/* What the operator can do about a sandbox that ended with these words before it was set up, or NULL. */
const char *workarounds_remedy(const char *last_words);
