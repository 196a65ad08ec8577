/* The channel that reports changes in a folder. */
#pragma once

#include "warden/channels.h"

extern const struct channel_kind watch_channel;
