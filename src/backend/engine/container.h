/* Creating and removing containers. We choose the names, so one can be removed even if its create got no reply. */
#pragma once

#include "backend/engine/api.h"
#include "config/config.h"

struct container {
    const struct engine *engine;
    char name[72]; /* empty when there is nothing to remove */
};

/* Call container_remove afterwards, whatever the result. */
int container_create(struct container *container, const struct buffer *spec, sandpool_error **error);

/* Checks the walls that only the engine can show: the log driver and the profile's runtime. Gives those of the limits
 * on swap and CPUs that the engine says it has kept, with a bit for each enum waiver. */
int container_check(const struct container *container, const struct profile *profile, sandpool_error **error);

int container_start(const struct container *container, sandpool_error **error);

/* Kills it, and returns when it is gone. If the engine cannot be reached, the name stays. */
void container_remove(struct container *container);

/* Removes every container with this value in its sandpool.instance label. */
int container_sweep(const struct engine *engine, const char *instance, sandpool_error **error);
