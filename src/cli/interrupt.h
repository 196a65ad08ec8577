/* Ctrl-C, SIGTERM and SIGHUP as a cancel, so that the command cleans up before it ends. */
#pragma once

#include <sandpool/request.h>
#include <stdbool.h>

/* NULL gives the signals their earlier meaning back. */
void interrupt_cancels(sandpool_request *request);

bool interrupt_came(void);
