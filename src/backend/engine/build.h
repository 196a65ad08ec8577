/* Building and naming images. */
#pragma once

#include "backend/backend.h"
#include "backend/engine/api.h"

/* As in backend_ops. */
int build_image(const struct engine *engine, const struct build_order *order, const struct watch *watch,
                struct buffer *id, sandpool_error **error);
int build_tag(const struct engine *engine, const char *id, const char *repository, const char *tag,
              sandpool_error **error);
