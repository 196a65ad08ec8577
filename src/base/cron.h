/* Cron expressions: five fields with lists, ranges, steps and names, or @hourly, @daily, @weekly, @monthly, @yearly. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* A zeroed one never matches. */
struct cron {
    uint64_t fields[5]; /* a bit for each minute, hour, day, month and weekday */
    bool either_day;    /* as in cron: when both day fields are restricted, one of them is enough */
};

/* Gives NULL, or what is wrong. */
const char *cron_parse(const char *text, struct cron *cron);

bool cron_matches(const struct cron *cron, const struct tm *time);
