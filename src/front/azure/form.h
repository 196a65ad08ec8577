/* An upload of multipart/form-data. */
#pragma once

#include "http/call.h"

/* Reads the body, and puts its files into the call's session, under `folder`. Appends their paths, each with a NUL. */
int form_receive(struct call *call, const char *workspace, const char *folder, struct buffer *paths,
                 sandpool_error **error);
