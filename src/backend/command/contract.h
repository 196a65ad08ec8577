/* What a back end's program is told: its whole environment. */
#pragma once

#include "backend/backend.h"

struct contract {
    const struct engine_settings *settings;
    const struct profile *profile;
    const struct image *image;
    const char *warden_folder, *name;
};

/* A list that ends with NULL, and lives in the arena. NULL without memory. */
const char **contract_environment(const struct contract *contract, struct arena *arena);
