/* The channels that read and write one file. */
#pragma once

#include "warden/channels.h"

extern const struct channel_kind read_channel, write_channel;
