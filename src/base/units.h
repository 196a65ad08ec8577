/* Quantities as people write them. Units ignore case, and a size's are powers of 1024 however they are spelled. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "512m", "512 MiB", "1.5GB", "4096". */
bool parse_size(const char *text, int64_t *bytes);

/* "30", "30s", "500ms", "1h30m", "2 minutes". */
bool parse_duration(const char *text, int64_t *milliseconds);

/* "2", "0.5", "500m". */
bool parse_cpus(const char *text, int64_t *thousandths);

bool parse_count(const char *text, int64_t *count);

struct quantity {
    char text[32];
};

/* Each gives a form that its parser reads back to the same value. */
struct quantity show_size(int64_t bytes);
struct quantity show_duration(int64_t milliseconds);
struct quantity show_cpus(int64_t thousandths);
struct quantity show_count(int64_t count);
