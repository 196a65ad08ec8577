/* A process's streams or a TCP connection, both ways on an upgraded connection: see wire/duplex.h. */
#pragma once

#include "http/call.h"

#include <sandpool/session.h>

bool duplex_is_wanted(const struct call *call);

/* Answers with 101, and sends this JSON first unless it is NULL. Takes the channel over. */
int duplex_serve(struct call *call, sandpool_channel **channel, const char *start, sandpool_error **error);
