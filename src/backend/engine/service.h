/* A private `podman system service`, for hosts that have the program but no socket.
 * It ends with this process, however that ends. */
#pragma once

#include "base/error.h"

struct service;

/* Returns once it listens. Succeeds and leaves `service` unset if there is no podman program. */
int service_start(int cancel_fd, struct service **service, sandpool_error **error);

const char *service_socket(const struct service *service);

/* Accepts NULL. */
void service_stop(struct service *service);
