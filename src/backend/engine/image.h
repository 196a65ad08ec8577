/* Finding and pulling images. */
#pragma once

#include "backend/backend.h"
#include "backend/engine/api.h"

/* A NULL `name` is the executor image where the engine has it, else a stock Python image. */
int image_find(const struct engine *engine, const char *name, enum pull_rule rule, const struct watch *watch,
               struct image *image, sandpool_error **error);
