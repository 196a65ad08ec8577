#include "policy/policy.h"

#include "policy/patterns.h"
#include "policy/python_rules.h"
#include "policy/shell_facts.h"
#include "policy/shell_rules.h"

#include <string.h>
#include <strings.h>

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
    judging_check_language(&judging, language, 1);
    judge_patterns(&judging, language, code, place);
    bool may_run = profile_allows(check->profile, language);
    bool is_pytest = language->is_optional && strcmp(program, "pytest") == 0;
    if (may_run && (strcasecmp(language->name, "python") == 0 || is_python(program) || is_pytest))
        TRY(judge_python(&judging, code, place, false));
    else if (may_run && (is_shell(language->name) || is_shell(program)))
        TRY(judge_shell(&judging, code, place));
    if (judging.out_of_memory || violations->failed)
        return fail_memory(error);
    if (violations->size)
        qsort(violations->data, BUFFER_COUNT(violations, sandpool_violation), sizeof(sandpool_violation), by_line);
    return 0;
}
