/* The channel that tells what the sandbox uses. */
#pragma once

#include "warden/channels.h"

extern const struct channel_kind usage_channel;
