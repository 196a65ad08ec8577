/* A warden that says what it is told to, and then hangs up. */
#pragma once

#include "backend/backend.h"

#include <string.h>

struct scripted_link {
    struct link link;
    const struct buffer *script;
    size_t played;
};

static inline ssize_t play(struct link *link, char *bytes, size_t size)
{
    struct scripted_link *own = (struct scripted_link *)link;
    size_t left = own->script->size - own->played;
    size = size < left ? size : left;
    memcpy(bytes, buffer_text(own->script) + own->played, size);
    own->played += size;
    return size ? (ssize_t)size : -1;
}

static inline ssize_t swallow(struct link *link, const char *bytes, size_t size)
{
    (void)link, (void)bytes;
    return (ssize_t)size;
}

static inline const char *no_words(struct link *link)
{
    (void)link;
    return "";
}

static inline void stay(struct link *link)
{
    (void)link;
}

static inline struct scripted_link scripted_link(const struct buffer *script)
{
    static const struct link_ops ops = {play, swallow, no_words, stay};
    return (struct scripted_link){.link = {.ops = &ops, .fd = -1}, .script = script};
}
