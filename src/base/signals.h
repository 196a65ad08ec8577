/* Signals as people name them. */
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* For "TERM", "sigterm" or "15". Gives 0 for anything else. */
static inline int signal_named(const char *name)
{
    if (strlen(name) <= 2 && !name[strspn(name, "0123456789")])
        return (int)strtol(name, NULL, 10);
    name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
    for (int signal = 1; signal < NSIG; signal++)
        if (sigabbrev_np(signal) && strcasecmp(sigabbrev_np(signal), name) == 0)
            return signal;
    return 0;
}
