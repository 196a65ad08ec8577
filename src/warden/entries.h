/* The channels that look at and change the entries of folders. Each answers at once. */
#pragma once

#include "warden/channels.h"

#include <sys/stat.h>

extern const struct channel_kind stat_channel, list_channel, make_folder_channel, make_link_channel, move_channel,
    remove_channel;

void entry_send(struct channel *channel, const char *path, const struct stat *status, const char *target);
