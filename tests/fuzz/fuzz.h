/* What each fuzz target defines. libFuzzer calls it, and so does replay.c. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline struct buffer copy_of(const uint8_t *data, size_t size)
{
    struct buffer copy = {0};
    buffer_append(&copy, data, size);
    return copy;
}

/* Parsed at the first call, and kept. */
static inline const sandpool_config *lasting_config(const char *text)
{
    static sandpool_config *config;
    if (!config && config_parse("", text, strlen(text), &config, NULL) < 0)
        abort();
    return config;
}
