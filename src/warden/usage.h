/* The channel that tells what the sandbox uses. */
#pragma once

#include "warden/channels.h"

#include <sys/types.h>

extern const struct channel_kind usage_channel;

/* The number after `label`, such as "\nVmHWM:", in a process's status, or 0. */
uint64_t usage_status_kib(pid_t pid, const char *label);
