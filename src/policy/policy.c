#include "policy/policy.h"

#include "policy/patterns.h"
#include "policy/python_rules.h"
#include "policy/shell_facts.h"
#include "policy/shell_rules.h"

#include <string.h>
#include <strings.h>

static void check_language(struct judging *judging, const struct language *language)
{
    const struct profile *profile = judging->check->profile;
    if (languages_hold(&profile->languages, language))
        return;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < profile->languages.count; i++)
        buffer_append_listed(&names, profile->languages.items[i]);
    judging_report(judging, RULE_LANGUAGE, 1, "It is %s, which profile '%s' does not run; rewrite it in one of: %s.",
                   language->name, profile->name, names.size ? names.data : "none");
}

static int by_line(const void *left, const void *right)
{
    const sandpool_violation *a = left;
    const sandpool_violation *b = right;
    return a->line == b->line ? strcmp(a->rule, b->rule) : a->line < b->line ? -1 : 1;
}

int policy_judge(struct policy_check *check, const struct language *language, const char *code,
                 struct buffer *violations, sandpool_error **error)
{
    struct judging judging = {check, &check->profile->policy, violations, .error = error, .judge_python = judge_python};
    const struct place place = {1, true};
    const char *program = language->command.items[0];
    check->code_bytes += strlen(code) + 1;
    check_language(&judging, language);
    judge_patterns(&judging, language, code);
    bool may_run = profile_allows(check->profile, language);
    if (may_run && (strcasecmp(language->name, "python") == 0 || is_python(program)))
        TRY(judge_python(&judging, code, place, false));
    else if (may_run && (is_shell(language->name) || is_shell(program)))
        TRY(judge_shell(&judging, code, place));
    if (judging.out_of_memory || violations->failed)
        return fail_memory(error);
    if (violations->size)
        qsort(violations->data, BUFFER_COUNT(violations, sandpool_violation), sizeof(sandpool_violation), by_line);
    return 0;
}
