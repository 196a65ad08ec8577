/* The trial that a sandbox's fork servers must pass: a few programs end the same in a fork as in a plain interpreter.
 * It stands against a Python, or an image's own start-up code, that ends in a way which the servers do not know. */
#pragma once

#include "sandbox/sandbox.h"

/* Sets `fault` to static text that names the first ending which differs, such as "an exit code", or to NULL. */
int endings_compare(struct sandbox *sandbox, int cancel_fd, const char **fault, sandpool_error **error);
