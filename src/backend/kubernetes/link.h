/* A pod as a link. */
#pragma once

#include "backend/backend.h"
#include "backend/kubernetes/api.h"
#include "backend/orphans.h"

/* It has a name for its pod, which destroying it removes. NULL without memory. */
struct link *pod_link_new(struct cluster *cluster, struct orphans *orphans);

/* Once that pod's warden runs. */
int pod_link_attach(struct link *link, int cancel_fd, sandpool_error **error);
