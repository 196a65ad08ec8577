/* Checks for programs that see only the public headers. A failed one ends the program with its place. */
#pragma once

#include <sandpool/sandpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the calls inside OK and FAILS. */
static sandpool_error *error;

static inline void expect(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s: %s\n", line, text, error ? sandpool_error_message(error) : "does not hold");
    _Exit(1);
}

static inline void expect_failure(int result, sandpool_code code, const char *text, int line)
{
    expect(result == code && error && sandpool_error_code(error) == code, text, line);
    expect(*sandpool_error_message(error) && *sandpool_error_name(error), text, line);
    sandpool_error_free(error);
    error = NULL;
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect((call) == 0 && !error, #call, __LINE__)
#define FAILS(call, code) expect_failure(call, code, #call, __LINE__)
