/* The channel that carries one TCP connection to a server on the sandbox's loopback. */
#pragma once

#include "warden/channels.h"

extern const struct channel_kind connect_channel;
