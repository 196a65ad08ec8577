#include "run/program.h"

#include "base/text.h"
#include "sandbox/files.h"

/* Enough for a source of some megabytes, after which the name is the usual one. */
enum { MOST_MATCH_STEPS = 10000000 };

DEFINE_RELEASE(pcre2_match_data, pcre2_match_data_free)
DEFINE_RELEASE(pcre2_match_context, pcre2_match_context_free)

static int count_step(pcre2_callout_block *block, void *steps)
{
    (void)block;
    return ++*(int *)steps > MOST_MATCH_STEPS ? PCRE2_ERROR_MATCHLIMIT : 0;
}

/* The name becomes part of a path and a word of a command, so it is only ever letters, digits and underscores. */
static const char *find_name(struct arena *arena, const struct step *step)
{
    if (!step->language->name_pattern)
        return "main";
    AUTO(pcre2_match_data_free_p) pcre2_match_data *match = pcre2_match_data_create(2, NULL);
    AUTO(pcre2_match_context_free_p) pcre2_match_context *context = pcre2_match_context_create(NULL);
    if (!match || !context)
        return NULL;
    int steps = 0;
    pcre2_set_callout(context, count_step, &steps);
    int groups =
        pcre2_match(step->language->name_pattern, (PCRE2_SPTR)step->code, PCRE2_ZERO_TERMINATED, 0, 0, match, context);
    const size_t *bounds = pcre2_get_ovector_pointer(match);
    size_t length = groups == 0 || groups > 1 ? bounds[3] - bounds[2] : 0;
    bool is_fit = length > 0 && length < 200 && strspn(step->code + bounds[2], NAME_LETTERS) >= length;
    return is_fit ? arena_sized_text(arena, step->code + bounds[2], length) : "Main";
}

static const char *fill_word(struct arena *arena, const char *word, const char *source, const char *name)
{
    const char *const values[][2] = {{"{source}", source}, {"{build}", BUILD_FOLDER}, {"{name}", name}};
    AUTO(buffer_free) struct buffer filled = {0};
    while (*word) {
        size_t i = 0;
        while (i < COUNT(values) && !text_starts_with(word, values[i][0]))
            i++;
        buffer_append(&filled, i < COUNT(values) ? values[i][1] : word, i < COUNT(values) ? strlen(values[i][1]) : 1);
        word += i < COUNT(values) ? strlen(values[i][0]) : 1;
    }
    return filled.failed ? NULL : arena_text(arena, buffer_text(&filled));
}

static bool fill_words(struct arena *arena, struct texts *words, const char *source, const char *name)
{
    if (!(words->items = arena_extend(arena, words->items, words->count, 0, sizeof *words->items)))
        return false;
    for (size_t i = 0; i < words->count; i++)
        if (!(words->items[i] = fill_word(arena, words->items[i], source, name)))
            return false;
    return true;
}

int program_describe(struct plan *plan, const struct step *step, struct program *program, sandpool_error **error)
{
    const char *name = find_name(&plan->arena, step);
    AUTO(buffer_free) struct buffer path = {0};
    if (step->filename)
        buffer_printf(&path, "%s/%s", plan->profile->workspace, step->filename);
    else if (name)
        buffer_printf(&path, BUILD_FOLDER "/%s.%s", name, step->extension);
    *program =
        (struct program){arena_text(&plan->arena, buffer_text(&path)), step->language->build, step->language->command};
    bool is_filled = name && !path.failed && program->source &&
                     fill_words(&plan->arena, &program->build, program->source, name) &&
                     fill_words(&plan->arena, &program->command, program->source, name);
    return is_filled ? 0 : fail_memory(error);
}

int program_put_file(struct sandbox *sandbox, const char *path, const char *bytes, size_t size, sandpool_error **error)
{
    AUTO(access_free) struct access access = sandbox_access(sandbox);
    AUTO(channel_close_p) struct channel *channel = NULL;
    TRY(files_begin_write(&access, (struct write_order){path, .mode = 0644}, &channel, error));
    int failure = files_write(channel, bytes, size, error);
    if (failure)
        return failure;
    TRY(files_end_write(channel, error));
    return files_await(channel, error);
}

int program_remove(struct sandbox *sandbox, const char *path, sandpool_error **error)
{
    AUTO(access_free) struct access access = sandbox_access(sandbox);
    AUTO(channel_close_p) struct channel *removal = NULL;
    TRY(files_remove(&access, path, true, &removal, error));
    return files_await(removal, error);
}

int program_put_source(struct sandbox *sandbox, const struct program *program, const char *code, sandpool_error **error)
{
    AUTO(access_free) struct access access = sandbox_access(sandbox);
    AUTO(channel_close_p) struct channel *making = NULL;
    TRY(program_remove(sandbox, BUILD_FOLDER, error));
    TRY(files_make_folder(&access, BUILD_FOLDER, 0755, &making, error));
    int failure = files_await(making, error);
    return failure || !code ? failure : program_put_file(sandbox, program->source, code, strlen(code), error);
}

void program_note_ending(const struct plan *plan, const struct outcome *outcome, sandpool_block *block)
{
    block->wall_us = outcome->wall_us;
    block->cpu_us = outcome->cpu_us;
    block->peak_bytes = outcome->peak_bytes;
    block->exit_code = outcome_exit_code(outcome);
    /* The warden looks only now and then, so a block can end by itself just past its limit. */
    bool is_late = ending_is_a_stop(outcome->ending) || (plan->cpu_ms && outcome->cpu_us > plan->cpu_ms * 1000);
    if ((plan->memory && outcome->peak_bytes > plan->memory) || (!is_late && outcome_is_out_of_memory(outcome)))
        block->status = SANDPOOL_OUT_OF_MEMORY;
    else if (is_late)
        block->status = SANDPOOL_TIMEOUT;
    else
        block->status = block->exit_code ? SANDPOOL_FAILED : SANDPOOL_OK;
    if (block->status != SANDPOOL_FAILED)
        block->exit_code = status_exit_code(block->status);
}

void program_note_build(const struct outcome *outcome, sandpool_block *block)
{
    program_note_ending(&(struct plan){0}, outcome, block);
    block->status = block->status == SANDPOOL_OK ? SANDPOOL_OK : SANDPOOL_COMPILE_ERROR;
}
