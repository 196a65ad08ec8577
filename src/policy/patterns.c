#include "policy/patterns.h"

#include "base/clock.h"
#include "base/text.h"

DEFINE_RELEASE(pcre2_match_data, pcre2_match_data_free)
DEFINE_RELEASE(pcre2_match_context, pcre2_match_context_free)

enum { MATCH_LIMIT = 1000000, HEAP_LIMIT_KIB = 16 << 10, TIME_LIMIT_MS = 3000, STEPS_BETWEEN_CLOCKS = 64 };

struct budget {
    int64_t deadline;
    unsigned steps;
};

/* The match limit holds for each starting point alone, so it would let a pattern take quadratic time. */
static int on_step(pcre2_callout_block *step, void *context)
{
    (void)step;
    struct budget *budget = context;
    return ++budget->steps % STEPS_BETWEEN_CLOCKS == 0 && clock_now() > budget->deadline ? PCRE2_ERROR_CALLOUT : 0;
}

/* A comment starts after a blank, outside any quotes: where in doubt, the pattern sees more. */
static void blank_comments(char *code, const char *marker)
{
    char quote[4] = "";
    for (char *at = code; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*quote && text_starts_with(at, quote)) {
            at += strlen(quote) - 1;
            *quote = '\0';
        } else if (!*quote && strchr("'\"`", *at)) {
            snprintf(quote, sizeof quote, "%.*s", at[1] == *at && at[2] == *at ? 3 : 1, at);
            at += strlen(quote) - 1;
        } else if (!*quote && (at == code || strchr(" \t\n", at[-1])) && text_starts_with(at, marker)) {
            size_t length = strcspn(at + 1, "\n");
            memset(at, ' ', length + 1);
            at += length;
        }
    }
}

static size_t line_of(const char *code, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += code[i] == '\n';
    return line;
}

void judge_patterns(struct judging *judging, const struct language *language, const char *code, struct place place)
{
    if (judging->policy->pattern_count == 0)
        return;
    AUTO(free_p) char *seen = strdup(code);
    AUTO(pcre2_match_data_free_p) pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    AUTO(pcre2_match_context_free_p) pcre2_match_context *limits = pcre2_match_context_create(NULL);
    if (!seen || !match || !limits) {
        judging->out_of_memory = true;
        return;
    }
    blank_comments(seen, language->comment);
    pcre2_set_match_limit(limits, MATCH_LIMIT);
    pcre2_set_heap_limit(limits, HEAP_LIMIT_KIB);
    for (size_t i = 0; i < judging->policy->pattern_count; i++) {
        const struct pattern *pattern = &judging->policy->patterns[i];
        if (pattern->action == ACTION_OFF || !languages_hold(&pattern->languages, language) ||
            (!place.has_lines && !pattern->languages.items))
            continue;
        struct budget budget = {.deadline = clock_after_ms(TIME_LIMIT_MS) - judging->check->pattern_us};
        judging->check->pattern_us -= clock_now();
        pcre2_set_callout(limits, on_step, &budget);
        int found = pcre2_match(pattern->compiled, (PCRE2_SPTR)(pattern->sees_comments ? code : seen),
                                PCRE2_ZERO_TERMINATED, 0, 0, match, limits);
        judging->check->pattern_us += clock_now();
        if (found >= 0)
            judging_add(judging, pattern->name, (enum rule_action)pattern->action,
                        line_at(place, line_of(seen, *pcre2_get_ovector_pointer(match))), pattern->message);
        else if (found != PCRE2_ERROR_NOMATCH)
            judging_add(judging, pattern->name, (enum rule_action)pattern->action, place.line,
                        "This rule's pattern took too long on the block; send a shorter one.");
    }
}
