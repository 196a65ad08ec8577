/* Dates and times as text, in the form of RFC 3339. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "2026-01-31T03:00:00", with or without a fraction of a second, in UTC unless it ends with an offset.
 * Gives the milliseconds since 1970. */
bool parse_time(const char *text, int64_t *milliseconds);

/* The same, with a format of strptime's for the part before the fraction. */
bool parse_time_as(const char *format, const char *text, int64_t *milliseconds);

/* In UTC. */
struct timestamp {
    char text[48];
};

/* These sort as text, so a time outside the years 0000 to 9999 gives the nearest one inside. */
struct timestamp timestamp_ms(int64_t milliseconds);

struct timestamp timestamp_us(int64_t seconds, int32_t microseconds);
