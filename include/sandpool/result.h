/* What came of a run. docs/results.md explains each field. */
#ifndef SANDPOOL_RESULT_H
#define SANDPOOL_RESULT_H

#include <sandpool/error.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sandpool_result sandpool_result;
typedef struct sandpool_block sandpool_block;         /* belongs to its result */
typedef struct sandpool_file sandpool_file;           /* belongs to its result */
typedef struct sandpool_violation sandpool_violation; /* belongs to its result */

typedef enum sandpool_status {
    SANDPOOL_OK,
    SANDPOOL_FAILED,
    SANDPOOL_TIMEOUT,
    SANDPOOL_ERROR,
    SANDPOOL_REJECTED,
    SANDPOOL_NO_CODE,
    SANDPOOL_CANCELLED,
    SANDPOOL_OUT_OF_MEMORY,
    SANDPOOL_SKIPPED, /* blocks only */
    SANDPOOL_NOT_RUN, /* blocks only */
    SANDPOOL_COMPILE_ERROR,
} sandpool_status;

/* As JSON spells it: "ok", "out_of_memory" and so on. */
const char *sandpool_status_name(sandpool_status status);

/* A result with no blocks that reports `cause`, for callers that answer every request in one form. */
int sandpool_result_from_error(const sandpool_error *cause, sandpool_result **result, sandpool_error **error);

void sandpool_result_free(sandpool_result *result);

const char *sandpool_result_id(const sandpool_result *result);
sandpool_status sandpool_result_status(const sandpool_result *result);
int sandpool_result_exit_code(const sandpool_result *result);
double sandpool_result_duration_ms(const sandpool_result *result);
double sandpool_result_queue_ms(const sandpool_result *result); /* the part of that spent waiting for a sandbox */

/* One sentence that a model can act on, or NULL. */
const char *sandpool_result_hint(const sandpool_result *result);

/* For the first run after a durable session woke: a JSON object that says what did not come back, as the hint does in
 * words. Otherwise NULL. */
const char *sandpool_result_woke(const sandpool_result *result);

/* What went wrong on sandpool's side, or NULL. Beside a status other than SANDPOOL_ERROR, it concerns files or the
 * audit log. */
const char *sandpool_result_error(const sandpool_result *result);

/* Output is valid UTF-8 and ends in a NUL, but may hold others. `size` may be NULL. */
const char *sandpool_result_output(const sandpool_result *result, size_t *size);

/* Writes one JSON object and a newline. */
int sandpool_result_write_json(const sandpool_result *result, FILE *stream, sandpool_error **error);

/* Give NULL past the last one. */
const sandpool_block *sandpool_result_block(const sandpool_result *result, size_t index);
const sandpool_file *sandpool_result_file(const sandpool_result *result, size_t index);

const char *sandpool_block_language(const sandpool_block *block);
sandpool_status sandpool_block_status(const sandpool_block *block);
int sandpool_block_exit_code(const sandpool_block *block); /* -1 for a block that did not run */
const char *sandpool_block_stdout(const sandpool_block *block, size_t *size);
const char *sandpool_block_stderr(const sandpool_block *block, size_t *size);
bool sandpool_block_truncated(const sandpool_block *block);

/* Of the block itself, without its build. docs/results.md says how they are measured. */
double sandpool_block_wall_ms(const sandpool_block *block);
double sandpool_block_cpu_ms(const sandpool_block *block);
int64_t sandpool_block_peak_memory(const sandpool_block *block); /* in bytes */

/* For a cell. Its last expression's value as text, or NULL. */
const char *sandpool_block_value(const sandpool_block *block);

/* The MIME bundles that a cell showed. One member of one, such as "image/png" in base64, or NULL if it has none. */
size_t sandpool_block_display_count(const sandpool_block *block);
const char *sandpool_block_display(const sandpool_block *block, size_t index, const char *type);

/* The name of the exception that ended a cell, or NULL. `message` and `traceback` may be NULL. */
const char *sandpool_block_exception(const sandpool_block *block, const char **message, const char **traceback);

/* What policy found in the block, by line, or NULL past the last. One that does not deny is a warning. */
const sandpool_violation *sandpool_block_violation(const sandpool_block *block, size_t index);
const char *sandpool_violation_rule(const sandpool_violation *violation);
const char *sandpool_violation_message(const sandpool_violation *violation);
size_t sandpool_violation_line(const sandpool_violation *violation); /* in the block, from 1 */
bool sandpool_violation_denies(const sandpool_violation *violation);

/* Relative, with no "..", but otherwise whatever bytes the code chose. */
const char *sandpool_file_path(const sandpool_file *file);
uint64_t sandpool_file_size(const sandpool_file *file);
const char *sandpool_file_sha256(const sandpool_file *file);

/* NULL unless the request kept files and this one fitted. */
const void *sandpool_file_bytes(const sandpool_file *file);

#ifdef __cplusplus
}
#endif

#endif
