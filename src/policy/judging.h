/* What the rules for each language share. */
#pragma once

#include "policy/check.h"

/* Where a piece of code lies in its block. One from a string has no lines of its own there. */
struct place {
    size_t line;
    bool has_lines;
};

struct judging {
    struct policy_check *check;
    const struct policy *policy;
    struct buffer *violations;
    sandpool_error **error;
    /* Python can hold shell, and shell Python. The rules for shell reach those for Python through this. */
    int (*judge_python)(struct judging *judging, const char *code, struct place place, bool evaluated);
    int depth;
    bool out_of_memory;
};

static inline size_t line_at(struct place place, size_t line)
{
    return place.has_lines && line > 0 ? place.line + line - 1 : place.line;
}

/* Does nothing if the rule is off. The message is made printable. */
__attribute__((format(printf, 4, 5))) void judging_report(struct judging *judging, enum rule rule, size_t line,
                                                          const char *format, ...);
void judging_add(struct judging *judging, const char *rule, enum rule_action action, size_t line, const char *message);

/* Reports a language that the profile does not run. */
void judging_check_language(struct judging *judging, const struct language *language, size_t line);

/* Counts work on this many bytes and words. Past the limit, refuses and gives false. */
bool judging_afford(struct judging *judging, size_t bytes, size_t words, size_t line);

/* The same for one level of code inside code, which the caller takes off again. */
bool judging_enter(struct judging *judging, const char *code, size_t line);
