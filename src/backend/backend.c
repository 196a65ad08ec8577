#include "backend/backend.h"

#include "backend/engine/backend.h"

void image_free(struct image *image)
{
    buffer_free(&image->name);
    buffer_free(&image->id);
    buffer_free(&image->path);
    buffer_free(&image->volumes);
}

int backend_open(const sandpool_config *config, const char *instance, int cancel_fd, struct backend **backend,
                 sandpool_error **error)
{
    return engine_backend_open(&config->engine, instance, cancel_fd, backend, error);
}
