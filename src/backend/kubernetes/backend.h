/* The back end whose sandboxes are pods. */
#pragma once

#include "backend/backend.h"

int kubernetes_backend_open(const struct engine_settings *settings, const char *instance, int cancel_fd,
                            struct backend **backend, sandpool_error **error);
