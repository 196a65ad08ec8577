/* The warden's way out of what it cannot handle. The kernel then kills every other process in the sandbox. */
#pragma once

#include <stdio.h>
#include <unistd.h>

/* The host shows the reason. */
static inline _Noreturn void warden_abort(const char *reason)
{
    dprintf(STDERR_FILENO, "warden: %s\n", reason);
    _exit(1);
}
