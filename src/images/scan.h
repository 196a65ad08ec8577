/* The operator's scanner, as a gate before an image is put to use. */
#pragma once

#include "base/watch.h"
#include "config/config.h"

/* Runs the profile's scan command, if it has one, with the image's id added. Anything but an exit code of 0 fails.
 * The end of a failed scan's output is reported. */
int scan_image(const struct profile *profile, const char *id, const struct watch *watch, sandpool_error **error);
