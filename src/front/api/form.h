/* An upload of multipart/form-data. */
#pragma once

#include "http/call.h"

struct form_order {
    /* Appends the path at which a file of that name is put. `is_exact` is as in base/multipart.h. */
    int (*choose_path)(void *context, char *name, bool is_exact, struct buffer *path, sandpool_error **error);
    void *context;
    size_t most_files;
    bool keeps_mode; /* these two as in struct upload */
    const char *metadata;
};

bool form_is_sent(const struct call *call);

/* Reads the body, and puts its files into the call's session. Appends their paths, each with a NUL. */
int form_receive(struct call *call, struct form_order order, struct buffer *paths, sandpool_error **error);
