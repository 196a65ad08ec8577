/* The bodies of create requests: the only place where container options are composed. */
#pragma once

#include "backend/backend.h"
#include "backend/engine/api.h"

struct spec {
    const struct engine *engine;
    const struct profile *profile;
    const struct image *image;
    const char *instance;
    const char *volume; /* the one that holds the warden */
    unsigned workarounds;
};

/* A sandbox, with every wall. */
int spec_sandbox(const struct spec *spec, struct buffer *json, sandpool_error **error);

/* A container that is never started, through which the warden's volume is filled. */
int spec_installer(const struct spec *spec, struct buffer *json, sandpool_error **error);
