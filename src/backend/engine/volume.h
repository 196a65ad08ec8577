/* The volume that brings the warden into any image, on remote and SELinux hosts too. */
#pragma once

#include "backend/engine/spec.h"

/* Gives 1 if the engine has the volume, full or not, and 0 if it does not. */
int volume_exists(const struct spec *spec, sandpool_error **error);

/* Makes and fills the volume as far as needed. */
int volume_install(const struct spec *spec, sandpool_error **error);
