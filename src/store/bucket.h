/* A shelf in an S3-compatible bucket, which must honour If-Match and If-None-Match on a PUT. */
#pragma once

#include "store/shelf.h"

/* It does no I/O, and gives NULL without memory. The arguments must outlive it. Files pass through `spool_folder`. */
struct shelf *bucket_new(const struct store_settings *settings, const char *spool_folder);
