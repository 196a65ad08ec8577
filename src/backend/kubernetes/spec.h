/* The pods that we ask for. Both kinds pass Pod Security's `restricted`. */
#pragma once

#include "backend/backend.h"
#include "base/json.h"

#define INIT_CONTAINER "kit"
#define WARDEN_CONTAINER "warden"

struct pod_spec {
    const struct kubernetes_settings *settings;
    const struct profile *profile;
    const char *name, *instance;
    const char *image, *warden_image;
    enum pull_rule pull;
    struct user user;
    const char *owner_name, *owner_uid; /* of the daemon's pod; NULL where it has none */
    const char *listener;               /* where the network test connects; NULL for nowhere */

    /* A scout runs no code but ours. It learns the image's digest and PATH, and is the control for the network test. */
    bool is_scout;
};

/* For json_compose, with a struct pod_spec. */
void pod_spec_put(struct json_writer *json, const void *context);
