/* The channel that starts one of a session's processes, and sees it to its end. */
#pragma once

#include "warden/channels.h"

extern const struct channel_kind start_channel;
