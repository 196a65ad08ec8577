/* A subcommand's flags, from one table that also gives its help. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A table of these ends with a NULL name. Exactly one of the three targets is set. */
struct flag {
    const char *name;
    const char *value_name;
    const char *help;
    bool *is_set;
    const char **value;
    struct buffer *values; /* of const char *, for a flag that may be repeated */
    char letter;           /* its short form, or 0 */
};

struct usage {
    const char *synopsis; /* the lines above the flags */
    const struct flag *flags;
    const char *notes; /* the lines below them */
    /* Whether all that follows these operands is operands too. May be NULL. */
    bool (*ends_options)(const char *const *operands, size_t count);
};

/* Gives 1 after printing the help. Goes on past a bad flag, so that --json still says how to report it.
 * Operands are appended to `operands` as const char *, or refused if that is NULL. */
int options_parse(int argc, char **argv, const struct usage *usage, struct buffer *operands, sandpool_error **error);
