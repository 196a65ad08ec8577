/* What the rules for each language share. Shell can hold Python, and Python shell, so they call each other. */
#pragma once

#include "policy/policy.h"
#include "policy/shell.h"

struct judging {
    struct policy_check *check;
    const struct policy *policy;
    struct buffer *violations;
    sandpool_error **error;
    int depth;
    bool out_of_memory;
};

/* Where a piece of code lies in its block. One from a string has no lines of its own there. */
struct place {
    size_t line;
    bool has_lines;
};

static inline size_t line_at(struct place place, size_t line)
{
    return place.has_lines && line > 0 ? place.line + line - 1 : place.line;
}

/* Does nothing if the rule is off. The message is made printable. */
__attribute__((format(printf, 4, 5))) void judging_report(struct judging *judging, enum rule rule, size_t line,
                                                          const char *format, ...);
void judging_add(struct judging *judging, const char *rule, enum rule_action action, size_t line, const char *message);

/* Counts work on this many bytes and words. Past the limit, refuses and gives false. */
bool judging_afford(struct judging *judging, size_t bytes, size_t words, size_t line);

/* The same for one level of code inside code, which the caller takes off again. */
bool judging_enter(struct judging *judging, const char *code, size_t line);

int judge_shell(struct judging *judging, const char *code, struct place place);
/* One command that is already split into words. */
int judge_words(struct judging *judging, struct texts words, size_t line);
/* `evaluated` is for code that was handed to eval or exec. */
int judge_python(struct judging *judging, const char *code, struct place place, bool evaluated);
void judge_patterns(struct judging *judging, const struct language *language, const char *code);

/* shell_facts.c: what programs and paths mean. */

/* Whether `word` is one of `choices`, which has a space before and after each. */
bool is_one_of(const char *word, const char *choices);
bool is_shell(const char *program);
bool is_python(const char *program);
/* For a program such as sudo or xargs: the command that it starts. Gives false for any other. */
bool wrapped_command(struct texts words, struct texts *inner);
/* Whether it is /, the home folder, or all that is in one. `folder` is the current one, or NULL. */
bool is_root_or_home(const char *path, const char *folder);
bool is_disk_device(const char *path);
