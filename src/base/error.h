/* Making errors. Each of these evaluates to the negative code, so `return fail(...)` ends a function. */
#pragma once

#include "base/cleanup.h"

#include <sandpool/error.h>
#include <stdbool.h>

DEFINE_RELEASE(sandpool_error, sandpool_error_free)

/* Replaces *error, whose message may be an argument. The text is made printable, so arguments may be untrusted. */
__attribute__((format(printf, 3, 4))) void error_set(sandpool_error **error, int code, const char *format, ...);

/* The same, with ": " and errno's text added, and for a shortage its remedy. */
__attribute__((format(printf, 2, 3))) void error_set_errno(sandpool_error **error, const char *format, ...);

/* For sandpool_error_name, which otherwise goes by the code. */
void error_set_name(sandpool_error **error, const char *name);

/* A shortage is that this process has run out of descriptors, threads or memory, which a later try may not. */
void error_mark_shortage(sandpool_error **error);
bool error_is_shortage(const sandpool_error *error);

#define fail(error, code, ...) (error_set(error, code, __VA_ARGS__), (int)(code))
#define fail_named(error, code, name, ...) \
    (error_set(error, code, __VA_ARGS__), error_set_name(error, name), (int)(code))
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), (int)SANDPOOL_E_SYSTEM)
#define fail_shortage(error, code, ...) (error_set(error, code, __VA_ARGS__), error_mark_shortage(error), (int)(code))
#define fail_memory(error) fail_shortage(error, SANDPOOL_E_SYSTEM, "out of memory")
#define fail_cancelled(error) fail(error, SANDPOOL_E_CANCELLED, "the run was cancelled")

/* Hands an error that was caught locally on to the caller. */
int fail_with(sandpool_error **error, sandpool_error **caught);

/* The same with a copy, for an error that several callers get. */
int fail_like(sandpool_error **error, const sandpool_error *model);

/* The id under which the audit log has the request that failed, or "". */
void error_set_run(sandpool_error *error, const char *id);
const char *error_run(const sandpool_error *error);
