/* A pod's start and end. */
#pragma once

#include "backend/kubernetes/api.h"
#include "backend/kubernetes/spec.h"

/* Creates it, and waits as status_judge does. `pod` may be NULL, and gets the pod as it then is.
 * After a failure it may exist all the same. */
int pod_start(struct api api, const struct pod_spec *spec, json_object **pod, sandpool_error **error);

/* Gives false if the API server did not take the order. It cannot be cancelled. */
bool pod_remove(struct cluster *cluster, const char *name);

/* The pods that match a label selector, as "items" in the reply. `options` is more of the query. */
int pod_list(struct api api, const char *selector, const char *options, struct http_reply *reply,
             sandpool_error **error);

int pod_sweep(struct cluster *cluster, const char *instance, sandpool_error **error);
