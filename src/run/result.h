/* A result as the run path builds it. Texts live in its arena. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/id.h"
#include "base/json.h"
#include "base/status.h"
#include "policy/policy.h"

#include <sandpool/result.h>

struct block_stream {
    struct buffer text; /* what was kept */
    uint64_t bytes;     /* all that was written */
};

/* One with no type starts a bundle. */
struct display_member {
    const char *type, *content;
    bool is_json;
    bool is_value; /* of a bundle: it shows the cell's last expression */
};

struct cell_exception {
    const char *name, *message, *traceback; /* each may be NULL */
};

struct sandpool_block {
    const char *language;
    sandpool_status status;
    int exit_code;
    struct block_stream out, err;
    bool truncated;
    int64_t wall_us, cpu_us, peak_bytes;
    const char *value, *value_json; /* of a cell's last expression; NULL for none */
    struct buffer images;           /* of const char *: PNG in base64 */
    struct buffer displays;         /* of struct display_member */
    struct cell_exception exception;
    int64_t cell_number;      /* in its context, from 1 */
    struct buffer violations; /* of sandpool_violation, by line */
};

struct sandpool_file {
    const char *path;
    uint64_t size;
    struct digest sha256;
    char *bytes;
};

struct sandpool_result {
    struct arena arena;
    struct id id;
    const char *agent;
    sandpool_status status;
    int exit_code;
    int64_t duration_us, queue_us;
    int64_t cpu_us, peak_bytes; /* of the blocks, as the warden counted them */
    const char *hint;
    const char *error;
    const char *woke;      /* JSON, as session/report.h writes it; NULL for none */
    const char *wake_hint; /* the part of the hint that is about that; NULL for none */
    struct buffer output;
    struct buffer blocks; /* of struct sandpool_block */
    struct buffer files;  /* of struct sandpool_file, by path */
    uint64_t files_omitted;
    bool keeps_files;
    bool state_lost;
};

DEFINE_RELEASE(sandpool_result, sandpool_result_free)

int result_new(sandpool_result **result, sandpool_error **error);

/* For a status with an exit code of its own, which is any but SANDPOOL_FAILED. */
void result_set_status(sandpool_result *result, sandpool_status status);

/* For one that is planned again. */
void result_forget_blocks(sandpool_result *result);

/* Makes it a cancelled or an error result, as the cause says. */
void result_set_error(sandpool_result *result, const sandpool_error *cause);

/* For a file that did not come back or a record that was not written, which must not hide how the code itself failed.
 */
void result_set_file_error(sandpool_result *result, const sandpool_error *cause);

void result_put_json(const sandpool_result *result, struct json_writer *json);
/* Its exit code, streams and figures, into an open object. */
void result_put_block_members(const sandpool_block *block, struct json_writer *json);
/* The items of a list of violations, for the block with this index. */
void result_put_violations(const sandpool_block *block, size_t index, struct json_writer *json);

/* Its path, size and hash, into an open object. */
void result_put_file_members(const sandpool_file *file, struct json_writer *json);
int result_from_json(json_object *object, sandpool_result **result, sandpool_error **error);

/* One printable line in the result's arena. Never NULL. */
__attribute__((format(printf, 2, 3))) const char *result_line(sandpool_result *result, const char *format, ...);
