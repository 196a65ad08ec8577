#include "run/result.h"

#include "base/text.h"

#include <stdarg.h>

int result_new(sandpool_result **result, sandpool_error **error)
{
    sandpool_result *made = sodium_init() < 0 ? NULL : calloc(1, sizeof *made);
    if (!made)
        return fail_memory(error);
    made->id = id_random();
    *result = made;
    return 0;
}

void result_set_status(sandpool_result *result, sandpool_status status)
{
    result->status = status;
    result->exit_code = status_exit_code(status);
}

const char *result_line(sandpool_result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO(free_p) char *line = text_format_line(format, arguments);
    va_end(arguments);
    const char *copy = line ? arena_text(&result->arena, line) : NULL;
    return copy ? copy : "out of memory";
}

void result_set_error(sandpool_result *result, const sandpool_error *cause)
{
    bool cancelled = sandpool_error_code(cause) == SANDPOOL_E_CANCELLED;
    result_set_status(result, cancelled ? SANDPOOL_CANCELLED : SANDPOOL_ERROR);
    result->error = cancelled ? NULL : result_line(result, "%s", sandpool_error_message(cause));
    result->hint = cancelled ? "The run was cancelled before it finished." : result->error;
}

void result_set_file_error(sandpool_result *result, const sandpool_error *cause)
{
    if (result->status == SANDPOOL_OK)
        result_set_error(result, cause);
    else if (!result->error)
        result->error = result_line(result, "%s", sandpool_error_message(cause));
}

int sandpool_result_from_error(const sandpool_error *cause, sandpool_result **result, sandpool_error **error)
{
    TRY(result_new(result, error));
    result_set_error(*result, cause);
    if (*error_run(cause))
        snprintf((*result)->id.text, sizeof(*result)->id.text, "%s", error_run(cause));
    return 0;
}

void result_forget_blocks(sandpool_result *result)
{
    for (size_t i = 0; i < BUFFER_COUNT(&result->blocks, sandpool_block); i++) {
        buffer_free(&BUFFER_ITEMS(&result->blocks, sandpool_block)[i].out.text);
        buffer_free(&BUFFER_ITEMS(&result->blocks, sandpool_block)[i].err.text);
        buffer_free(&BUFFER_ITEMS(&result->blocks, sandpool_block)[i].violations);
        buffer_free(&BUFFER_ITEMS(&result->blocks, sandpool_block)[i].displays);
        buffer_free(&BUFFER_ITEMS(&result->blocks, sandpool_block)[i].images);
    }
    buffer_free(&result->blocks);
    result->hint = NULL;
}

void sandpool_result_free(sandpool_result *result)
{
    if (!result)
        return;
    result_forget_blocks(result);
    buffer_free(&result->files);
    buffer_free(&result->output);
    arena_free(&result->arena);
    free(result);
}

static const char *sized(const struct buffer *text, size_t *size)
{
    if (size)
        *size = text->size;
    return buffer_text(text);
}

const char *sandpool_result_id(const sandpool_result *result)
{
    return result->id.text;
}

sandpool_status sandpool_result_status(const sandpool_result *result)
{
    return result->status;
}

int sandpool_result_exit_code(const sandpool_result *result)
{
    return result->exit_code;
}

double sandpool_result_duration_ms(const sandpool_result *result)
{
    return (double)result->duration_us / 1000;
}

double sandpool_result_queue_ms(const sandpool_result *result)
{
    return (double)result->queue_us / 1000;
}

const char *sandpool_result_hint(const sandpool_result *result)
{
    return result->hint;
}

const char *sandpool_result_woke(const sandpool_result *result)
{
    return result->woke;
}

const char *sandpool_result_error(const sandpool_result *result)
{
    return result->error;
}

const char *sandpool_result_output(const sandpool_result *result, size_t *size)
{
    return sized(&result->output, size);
}

const sandpool_block *sandpool_result_block(const sandpool_result *result, size_t index)
{
    return index < BUFFER_COUNT(&result->blocks, sandpool_block) ? &BUFFER_ITEMS(&result->blocks, sandpool_block)[index]
                                                                 : NULL;
}

const sandpool_file *sandpool_result_file(const sandpool_result *result, size_t index)
{
    return index < BUFFER_COUNT(&result->files, sandpool_file) ? &BUFFER_ITEMS(&result->files, sandpool_file)[index]
                                                               : NULL;
}

const char *sandpool_block_language(const sandpool_block *block)
{
    return block->language;
}

sandpool_status sandpool_block_status(const sandpool_block *block)
{
    return block->status;
}

int sandpool_block_exit_code(const sandpool_block *block)
{
    return block->exit_code;
}

const char *sandpool_block_stdout(const sandpool_block *block, size_t *size)
{
    return sized(&block->out.text, size);
}

const char *sandpool_block_stderr(const sandpool_block *block, size_t *size)
{
    return sized(&block->err.text, size);
}

bool sandpool_block_truncated(const sandpool_block *block)
{
    return block->truncated;
}

double sandpool_block_wall_ms(const sandpool_block *block)
{
    return (double)block->wall_us / 1000;
}

double sandpool_block_cpu_ms(const sandpool_block *block)
{
    return (double)block->cpu_us / 1000;
}

int64_t sandpool_block_peak_memory(const sandpool_block *block)
{
    return block->peak_bytes;
}

const sandpool_violation *sandpool_block_violation(const sandpool_block *block, size_t index)
{
    return index < BUFFER_COUNT(&block->violations, sandpool_violation)
               ? &BUFFER_ITEMS(&block->violations, sandpool_violation)[index]
               : NULL;
}

const char *sandpool_violation_rule(const sandpool_violation *violation)
{
    return violation->rule;
}

const char *sandpool_violation_message(const sandpool_violation *violation)
{
    return violation->message;
}

size_t sandpool_violation_line(const sandpool_violation *violation)
{
    return violation->line;
}

bool sandpool_violation_denies(const sandpool_violation *violation)
{
    return violation->denies;
}

const char *sandpool_file_path(const sandpool_file *file)
{
    return file->path;
}

uint64_t sandpool_file_size(const sandpool_file *file)
{
    return file->size;
}

const char *sandpool_file_sha256(const sandpool_file *file)
{
    return file->sha256.text;
}

const void *sandpool_file_bytes(const sandpool_file *file)
{
    return file->bytes;
}
