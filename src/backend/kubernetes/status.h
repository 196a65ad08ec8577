/* What a pod's status means. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Gives 1 once the warden runs, or a scout has ended well; 0 while it may yet, with the reason in `why`.
 * Fails with SANDPOOL_E_NOT_FOUND where the sandbox's image cannot be had. */
int status_judge(json_object *pod, bool is_scout, struct buffer *why, sandpool_error **error);

/* Appends why a pod has ended, if it says. */
void status_explain_end(json_object *pod, struct buffer *why);

/* The status of the pod's own container, or NULL. */
json_object *status_of_container(json_object *pod);

bool status_is_ready(json_object *pod);
