/* The back end for Docker and Podman, through the REST API that they share. */
#pragma once

#include "backend/backend.h"

int engine_backend_open(const struct engine_settings *settings, const char *instance, int cancel_fd,
                        struct backend **backend, sandpool_error **error);
