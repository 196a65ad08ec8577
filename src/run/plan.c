#include "run/plan.h"

#include "base/text.h"
#include "base/units.h"
#include "blocks/filename.h"
#include "blocks/javascript.h"
#include "blocks/markdown.h"
#include "policy/surroundings.h"

#include <sys/param.h>

struct planning {
    const sandpool_config *config;
    struct plan *plan;
    sandpool_result *result;
    bool is_graded;
    const struct language *default_language;
    const char *drafted; /* hints, once such a block has been skipped */
    const char *not_run;
    const struct language *turned_off; /* of a fence that was skipped for that */
};

static const char *allowed_languages(const struct planning *planning, struct buffer *names)
{
    for (size_t i = 0; i < planning->config->language_count; i++)
        if (profile_knows(planning->plan->profile, &planning->config->languages[i]) &&
            profile_allows(planning->plan->profile, &planning->config->languages[i]))
            buffer_append_listed(names, planning->config->languages[i].name);
    return names->size ? names->data : "none";
}

static int add_entry(sandpool_result *result, const char *language, sandpool_status status, sandpool_error **error)
{
    sandpool_block block = {.language = arena_text(&result->arena, language), .status = status, .exit_code = -1};
    buffer_append(&result->blocks, &block, sizeof block);
    return block.language && !result->blocks.failed ? 0 : fail_memory(error);
}

static int add_step(struct planning *planning, const struct language *language, const char *code,
                    sandpool_error **error)
{
    struct plan *plan = planning->plan;
    if (!code[strspn(code, " \t\n")] && !planning->is_graded)
        return add_entry(planning->result, language->name, SANDPOOL_SKIPPED, error);
    struct step step = {.block = BUFFER_COUNT(&planning->result->blocks, sandpool_block), .language = language};
    AUTO(buffer_free) struct buffer name = {0};
    AUTO(buffer_free) struct buffer source = {0};
    if (!planning->is_graded && filename_find(code, language->comment, plan->profile->workspace, &name)) {
        if (!(step.filename = arena_text(&plan->arena, buffer_text(&name))))
            return fail_memory(error);
        /* "# filename:" would be a syntax error in a language with other comments. */
        if (code[strspn(code, " \t")] == '#' && !text_equal(language->comment, "#")) {
            buffer_printf(&source, "%s%s", language->comment, strchr(code, '#') + 1);
            code = buffer_text(&source);
        }
    }
    step.is_cell = plan->stateful && language == plan->context.language;
    step.sha256 = digest_of(code, strlen(code));
    int is_module = language->module_extension && !step.is_cell ? javascript_is_module(code) : 0;
    step.extension = is_module ? language->module_extension : language->extension;
    step.code = arena_text(&plan->arena, code);
    if (step.code)
        buffer_append(&plan->steps, &step, sizeof step);
    if (!step.code || is_module < 0 || name.failed || source.failed || plan->steps.failed)
        return fail_memory(error);
    return add_entry(planning->result, language->name, SANDPOOL_NOT_RUN, error);
}

const struct language *plan_find_language(const sandpool_config *config, const char *tag)
{
    const struct language *language = config_language(config, tag);
    size_t length = strlen(tag);
    while (length > 0 && strchr("0123456789.", tag[length - 1]))
        length--;
    if (language || length > MAX_NAME_LENGTH)
        return language;
    char unversioned[MAX_NAME_LENGTH + 1] = "";
    snprintf(unversioned, sizeof unversioned, "%.*s", (int)length, tag);
    return config_language(config, unversioned);
}

static const struct language *language_of_tag(const struct planning *planning, const char *tag)
{
    const struct profile *profile = planning->plan->profile;
    const struct language *own = planning->plan->context.language;
    if (strcasecmp(tag, own->name) == 0 || texts_hold(&own->aliases, tag))
        return own;
    const struct language *language = plan_find_language(planning->config, tag);
    /* A restricted profile's own list, if it has one, gives the verdict. */
    bool is_open = planning->is_graded && (!policy_is_restricted(profile) || profile->languages.items);
    return language && (is_open || profile_knows(profile, language)) ? language : NULL;
}

static int need_language(const struct planning *planning, const char *tag, const struct language **language,
                         sandpool_error **error)
{
    if ((*language = language_of_tag(planning, tag)))
        return 0;
    const struct language *optional = plan_find_language(planning->config, tag);
    if (!optional)
        return config_need_language(planning->config, tag, language, error);
    return fail(error, SANDPOOL_E_INVALID, "profile '%s' does not have %s turned on; %s%s%sadd it to extra_languages",
                planning->plan->profile->name, optional->name, optional->profile ? "use the profile '" : "",
                optional->profile ? optional->profile : "", optional->profile ? "', or " : "");
}

static int add_fence(const struct fence *fence, void *context, sandpool_error **error)
{
    struct planning *planning = context;
    const struct language *language = *fence->tag ? language_of_tag(planning, fence->tag) : planning->default_language;
    if (language && !fence->code)
        planning->not_run = result_line(planning->result,
                                        "The ``` on line %zu does not open a code block, so code after it was not run; "
                                        "put each fence on a line of its own, not indented.",
                                        fence->line);
    if (!fence->code)
        return 0;
    if (language && fence->closed && !fence->draft)
        return add_step(planning, language, fence->code, error);
    if (language && !fence->draft)
        planning->not_run = result_line(planning->result,
                                        "The code block on line %zu has no closing fence, so it was not run; "
                                        "send it whole, and end it with a fence at the same indentation.",
                                        fence->line);
    else if (language)
        planning->drafted = "Code inside <think> tags is not run; repeat it after the closing tag.";
    else if (*fence->tag && !planning->turned_off)
        planning->turned_off = plan_find_language(planning->config, fence->tag);
    return add_entry(planning->result, language ? language->name : fence->tag, SANDPOOL_SKIPPED, error);
}

static int add_blocks(struct planning *planning, const sandpool_request *request, sandpool_error **error)
{
    if (request->default_language)
        TRY(need_language(planning, request->default_language, &planning->default_language, error));
    if (request->has_markdown)
        return markdown_find_fences(buffer_text(&request->markdown), request->markdown.size, add_fence, planning,
                                    error);
    for (size_t i = 0; i < BUFFER_COUNT(&request->blocks, struct given_block); i++) {
        const struct given_block *block = &BUFFER_ITEMS(&request->blocks, struct given_block)[i];
        const struct language *language = NULL;
        TRY(need_language(planning, block->language, &language, error));
        TRY(add_step(planning, language, block->code, error));
    }
    return 0;
}

static void explain_no_code(const struct planning *planning, bool from_markdown)
{
    sandpool_result *result = planning->result;
    AUTO(buffer_free) struct buffer names = {0};
    result_set_status(result, SANDPOOL_NO_CODE);
    if (!result->hint)
        result->hint = planning->drafted;
    if (!result->hint && !from_markdown)
        result->hint = "There was no code to run.";
    if (!result->hint)
        result->hint = result_line(
            result,
            "There was no code to run; put it between ``` fences on lines of their own, tagged with one of: %s.",
            allowed_languages(planning, &names));
    if (planning->turned_off && result->hint)
        result->hint = result_line(result, "%s Profile '%s' skips %s, which is not in its extra_languages.",
                                   result->hint, planning->plan->profile->name, planning->turned_off->name);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct given_file *)left)->name, ((const struct given_file *)right)->name);
}

static int check_files(struct plan *plan, const sandpool_request *request, sandpool_error **error)
{
    size_t count = BUFFER_COUNT(&request->files, struct given_file);
    struct given_file *files = arena_extend(&plan->arena, request->files.data, count, 0, sizeof *files);
    if (!files)
        return fail_memory(error);
    qsort(files, count, sizeof *files, by_name);
    uint64_t room = (uint64_t)plan->profile->limits.workspace;
    for (size_t i = 0; i < count; room -= files[i++].size) {
        if (i > 0 && text_equal(files[i].name, files[i - 1].name))
            return fail(error, SANDPOOL_E_INVALID,
                        "two files would both be %s in the workspace; rename one, or send their folders",
                        files[i].name);
        if (files[i].size > room)
            return fail(error, SANDPOOL_E_LIMIT,
                        "%s does not fit in the workspace of %s; send less, or raise limits.workspace", files[i].name,
                        show_size(plan->profile->limits.workspace).text);
    }
    return 0;
}

/* A lasting interpreter has started already, so these would have no effect on it. */
static int check_cell_variables(const struct plan *plan, struct texts variables, sandpool_error **error)
{
    static const char *const read_at_start[] = {"PYTHON", "LD_", "LC_", "LANG=", "TZ=", "MALLOC_"};
    bool has_cell = false;
    for (size_t i = 0; plan->context.kind == WIRE_PYTHON_CELL && i < BUFFER_COUNT(&plan->steps, struct step); i++)
        has_cell |= BUFFER_ITEMS(&plan->steps, struct step)[i].is_cell;
    for (size_t i = 0; has_cell && i < variables.count; i++)
        for (size_t j = 0; j < COUNT(read_at_start); j++)
            if (text_starts_with(variables.items[i], read_at_start[j]))
                return fail(
                    error, SANDPOOL_E_INVALID,
                    "Python reads %.*s only as it starts, so a cell cannot take it; give it in the session's env",
                    (int)strcspn(variables.items[i], "="), variables.items[i]);
    return 0;
}

static int check_context(const struct plan *plan, const sandpool_request *request, sandpool_error **error)
{
    const char *language = plan->context.language->name;
    for (size_t i = 0; i < BUFFER_COUNT(&plan->steps, struct step); i++) {
        const struct step *step = &BUFFER_ITEMS(&plan->steps, struct step)[i];
        if (!step->is_cell)
            return fail(error, SANDPOOL_E_INVALID, "block %zu is %s, and the context runs only %s; send it without one",
                        step->block + 1, step->language->name, language);
    }
    return request->has_stdin && plan->context.kind != WIRE_PYTHON_CELL
               ? fail(error, SANDPOOL_E_INVALID, "a %s context takes no stdin; put the input in a file", language)
               : 0;
}

int plan_check_time(const struct profile *profile, const char *what, int64_t milliseconds, sandpool_error **error)
{
    if (milliseconds > profile->limits.max_timeout)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%s of %s is above the %s that profile '%s' allows; ask for less, or raise limits.max_timeout",
                    what, show_duration(milliseconds).text, show_duration(profile->limits.max_timeout).text,
                    profile->name);
    return 0;
}

static int check_limits(const struct plan *plan, sandpool_error **error)
{
    const struct limits *limits = &plan->profile->limits;
    TRY(plan_check_time(plan->profile, "a timeout", plan->timeout_ms, error));
    TRY(plan_check_time(plan->profile, "a CPU time", plan->cpu_ms, error));
    if (limits->cpu_time && plan->cpu_ms > limits->cpu_time)
        return fail(error, SANDPOOL_E_LIMIT,
                    "a CPU time of %s is above the %s that profile '%s' allows; ask for less, or raise limits.cpu_time",
                    show_duration(plan->cpu_ms).text, show_duration(limits->cpu_time).text, plan->profile->name);
    if (plan->memory > limits->memory)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%s of memory is above the %s that profile '%s' allows; ask for less, or raise limits.memory",
                    show_size(plan->memory).text, show_size(limits->memory).text, plan->profile->name);
    return 0;
}

static int check_cell_limits(const struct plan *plan, const sandpool_request *request, sandpool_error **error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->steps, struct step); i++)
        if (BUFFER_ITEMS(&plan->steps, struct step)[i].is_cell &&
            (plan->cpu_ms || plan->memory || request->is_buffered))
            return fail(error, SANDPOOL_E_INVALID,
                        "a cell shares its interpreter with the cells before it, so it takes no cpu_time, memory or "
                        "buffered; leave them out, or use a session that is not stateful");
    return 0;
}

int plan_make(const sandpool_config *config, const sandpool_request *request, struct plan *plan,
              sandpool_result *result, sandpool_error **error)
{
    const struct limits *limits = &plan->profile->limits;
    if (!plan->context.language)
        plan->context = context_of_python(config);
    plan->timeout_ms = request->timeout_ms ? request->timeout_ms : limits->timeout;
    plan->cpu_ms = request->cpu_ms;
    plan->memory = request->memory;
    if (request->is_lenient) {
        plan->timeout_ms = MIN(plan->timeout_ms, limits->max_timeout);
        plan->memory = plan->memory < limits->memory ? plan->memory : 0;
    }
    TRY(check_limits(plan, error));
    TRY(check_files(plan, request, error));
    const struct texts variables = request_variables(request);
    TRY(policy_check_variables(plan->profile, &variables, error));

    struct planning planning = {.config = config, .plan = plan, .result = result, .is_graded = request->is_graded};
    TRY(add_blocks(&planning, request, error));
    TRY(request->context ? check_context(plan, request, error) : 0);
    TRY(check_cell_variables(plan, variables, error));
    TRY(check_cell_limits(plan, request, error));
    /* It stands unless a block that runs has something to say. */
    result->hint = planning.not_run;
    if (plan->steps.size == 0)
        explain_no_code(&planning, request->has_markdown);

    return 0;
}

void plan_free(struct plan *plan)
{
    arena_free(&plan->arena);
    buffer_free(&plan->steps);
}
