#include "policy/judging.h"

#include "base/text.h"

#include <sys/param.h>

enum { MAX_CODE_DEPTH = 8, MOST_OF_A_RULE = 10 };

/* Work is counted in bytes read, and may grow with the code up to a second or two. */
enum { WORK_OF_A_WORD = 128, WORK_FOR_A_BYTE = 512, MOST_WORK = 256 << 20 };

void judging_add(struct judging *judging, const char *rule, enum rule_action action, size_t line, const char *message)
{
    AUTO(free_p) char *printable = action == ACTION_OFF ? NULL : text_line(message);
    size_t earlier = 0;
    for (size_t i = 0; printable && i < BUFFER_COUNT(judging->violations, sandpool_violation); i++) {
        const sandpool_violation *other = &BUFFER_ITEMS(judging->violations, sandpool_violation)[i];
        if (text_equal(other->rule, rule) &&
            (++earlier == MOST_OF_A_RULE || (other->line == line && text_equal(other->message, printable))))
            return;
    }
    if (action == ACTION_OFF)
        return;
    struct arena *arena = judging->check->arena;
    sandpool_violation violation = {arena_text(arena, rule), printable ? arena_text(arena, printable) : NULL, line,
                                    action == ACTION_DENY};
    if (violation.rule && violation.message)
        buffer_append(judging->violations, &violation, sizeof violation);
    else
        judging->out_of_memory = true;
}

void judging_report(struct judging *judging, enum rule rule, size_t line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    judging_add(judging, rule_name(rule), (enum rule_action)judging->policy->actions[rule], line, message);
}

void judging_check_language(struct judging *judging, const struct language *language, size_t line)
{
    const struct profile *profile = judging->check->profile;
    if (languages_hold(&profile->languages, language))
        return;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < profile->languages.count; i++)
        buffer_append_listed(&names, profile->languages.items[i]);
    judging_report(judging, RULE_LANGUAGE, line, "It is %s, which profile '%s' does not run; rewrite it in one of: %s.",
                   language->name, profile->name, names.size ? names.data : "none");
}

bool judging_afford(struct judging *judging, size_t bytes, size_t words, size_t line)
{
    struct policy_check *check = judging->check;
    check->work += bytes + words * WORK_OF_A_WORD;
    if (check->work <= MIN(check->code_bytes * WORK_FOR_A_BYTE, MOST_WORK))
        return true;
    judging_report(judging, RULE_UNCHECKED, line,
                   "There is too much to check, counting code inside code; send less, and send data as files.");
    return false;
}

bool judging_enter(struct judging *judging, const char *code, size_t line)
{
    if (!judging_afford(judging, strlen(code), 0, line))
        return false;
    if (judging->depth == MAX_CODE_DEPTH) {
        judging_report(judging, RULE_UNCHECKED, line,
                       "Code is nested in other code more than %d deep; write it out plainly.", MAX_CODE_DEPTH);
        return false;
    }
    judging->depth++;
    return true;
}
