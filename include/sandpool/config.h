/* Profiles, languages and the engine's address. docs/config.md lists the keys. */
#ifndef SANDPOOL_CONFIG_H
#define SANDPOOL_CONFIG_H

#include <sandpool/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sandpool_config sandpool_config;

/* Reads the built-in defaults, then one file, then SANDPOOL_IMAGE, DOCKER_HOST and CONTAINER_HOST.
 * With a NULL path, the file is SANDPOOL_CONFIG, else the user's or the system's if there is one. */
int sandpool_config_load(const char *path, sandpool_config **config, sandpool_error **error);

/* Makes every profile use this image. */
int sandpool_config_set_image(sandpool_config *config, const char *image, sandpool_error **error);

void sandpool_config_free(sandpool_config *config);

#ifdef __cplusplus
}
#endif

#endif
