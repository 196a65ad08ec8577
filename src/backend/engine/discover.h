/* Finding an engine. */
#pragma once

#include "backend/engine/api.h"
#include "backend/engine/service.h"
#include "config/config.h"

/* Tries the named host and nothing else; or with none, the sockets in order and then the podman program.
 * Sets `service` if it started one, which the caller stops even after a failure. Keeps the engine's cancel_fd. */
int engine_discover(const struct engine_settings *settings, struct engine *engine, struct service **service,
                    sandpool_error **error);
