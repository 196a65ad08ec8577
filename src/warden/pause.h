/* Stopping a session's processes, and letting them go on. */
#pragma once

#include <stdint.h>

/* A second call also stops those that have been continued since the first. */
void pause_begin(void);

/* Those that the code itself had stopped stay so. */
void pause_end(void);

/* As clock_now, but it stands still during a pause. */
int64_t pause_clock(void);

/* The moment by clock_now at which that clock gets there, or INT64_MAX during a pause. */
int64_t pause_real_time(int64_t moment);
