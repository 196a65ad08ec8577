#include "policy/python_rules.h"

#include "base/text.h"
#include "policy/patterns.h"
#include "policy/shell_facts.h"
#include "policy/shell_rules.h"
#include "policy/shell_script.h"
#include "policy/surroundings.h"
#include "wire/frame.h"

#include <sandpool/request.h>
#include <uninorm.h>

#define SHELL_CALLS \
    " os.system os.popen posix.system subprocess.run subprocess.call subprocess.check_call subprocess.check_output " \
    "subprocess.Popen subprocess.getoutput subprocess.getstatusoutput asyncio.create_subprocess_shell "
#define EVAL_CALLS " eval exec "
#define IMPORT_CALLS " __import__ importlib.__import__ importlib.import_module "
#define REMOVING_CALLS " shutil.rmtree "

/* No call of those four kinds can be written without one of these. */
#define TELLING_WORDS " system popen subprocess create_subprocess_shell eval exec __import__ import_module rmtree "

/* The ways from any object to modules and builtins. */
#define TRICKS " __import__ __builtins__ __subclasses__ __globals__ __bases__ __base__ __mro__ "
#define POWERFUL_MODULES " os subprocess sys shutil socket ctypes "

enum { MAX_INSPECTIONS = 2 * SANDPOOL_MAX_BLOCKS };

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static bool is_telling(const struct policy *policy, const char *word, bool evaluated)
{
    for (size_t i = 0; i < policy->banned_calls.count; i++)
        if (text_equal(last_part(policy->banned_calls.items[i]), word))
            return true;
    for (size_t i = 0; i < policy->banned_imports.count; i++)
        if (text_equal(last_part(policy->banned_imports.items[i]), word))
            return true;
    return is_one_of(word, TELLING_WORDS " get_ipython ") || (evaluated && is_one_of(word, TRICKS));
}

/* A magic starts a line, or follows a prompt or "=". After a name, a bracket or a quote, these signs are operators. */
static bool may_have_magic(const char *code)
{
    for (const char *sign = code; (sign = strpbrk(sign, "%!?")); sign++) {
        const char *before = sign;
        while (before > code && before[-1] == ' ')
            before--;
        if (*sign == '?' || before == code || !strchr(NAME_LETTERS ")]'\"", before[-1]))
            return true;
    }
    return false;
}

/* Parsing costs a process. It is skipped only where no rule could match, whatever the parser said. */
static bool may_break_a_rule(const struct policy *policy, const char *code, bool evaluated)
{
    /* Under a declared encoding, any letters may spell any others. */
    size_t two_lines = strcspn(code, "\n");
    two_lines += code[two_lines] ? 1 + strcspn(code + two_lines + 1, "\n") : 0;
    if (policy->allowed_imports.items || policy->allowed_commands.items || memmem(code, two_lines, "coding", 6))
        return true;
    /* A trick's name counts in a string too, where it may be in pieces or escaped. */
    if (evaluated && strpbrk(code, "'\""))
        return true;
    /* Python reads names in this form, so that a wide letter is a plain one. */
    size_t size = 0;
    AUTO(free_p)
    char *normal = (char *)u8_normalize(UNINORM_NFKC, (const uint8_t *)code, strlen(code) + 1, NULL, &size);
    if (!normal)
        return true;
    for (char *word = normal, *end = NULL; *(word += strcspn(word, NAME_LETTERS)); word = end) {
        end = word + strspn(word, NAME_LETTERS);
        char after = *end;
        *end = '\0';
        if (is_telling(policy, word, evaluated))
            return true;
        *end = after;
    }
    return false;
}

/* A module's name covers what is in it. */
static bool covers(const struct texts *modules, const char *name)
{
    for (size_t i = 0; i < modules->count; i++)
        if (text_starts_with(name, modules->items[i]) && strchr(".", name[strlen(modules->items[i])]))
            return true;
    return false;
}

static void check_import(struct judging *judging, const char *name, size_t line)
{
    const struct texts *allowed = &judging->policy->allowed_imports;
    if (covers(&judging->policy->banned_imports, name))
        judging_report(judging, RULE_BANNED_IMPORTS, line, "Importing '%.100s' is not allowed; do without it.", name);
    if (!allowed->items || covers(allowed, name) || text_starts_with(name, "__future__."))
        return;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < allowed->count; i++)
        buffer_append_listed(&names, allowed->items[i]);
    judging_report(judging, RULE_ALLOWED_IMPORTS, line, "Importing '%.100s' is not allowed; use only: %.600s.",
                   strstr(name, SHELL_UNKNOWN) ? "a name made at run time" : name, names.size ? names.data : "none");
}

static void check_banned_call(struct judging *judging, const char *name, size_t line)
{
    const struct texts *banned = &judging->policy->banned_calls;
    for (size_t i = 0; i < banned->count; i++)
        if (text_equal(banned->items[i], name) || text_equal(banned->items[i], last_part(name)))
            judging_report(judging, RULE_BANNED_CALLS, line, "Calling '%s' is not allowed; do without it.",
                           banned->items[i]);
}

static bool starts_a_program(const char *name)
{
    static const char *const prefixes[] = {"os.exec", "os.spawn", "os.posix_spawn", "pty.spawn",
                                           "asyncio.create_subprocess_exec"};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

static int check_call(struct judging *judging, const char *name, struct texts argument, size_t line)
{
    const char *text = argument.count == 1 ? argument.items[0] : SHELL_UNKNOWN;
    bool to_shell = is_one_of(name, SHELL_CALLS);
    const struct place place = {line, false};
    check_banned_call(judging, name, line);
    if (judging->policy->allowed_commands.items &&
        (starts_a_program(name) || (to_shell && argument.count <= 1 && strstr(text, SHELL_UNKNOWN))))
        judging_report(judging, RULE_ALLOWED_COMMANDS, line,
                       "What %.80s runs cannot be held against the list of allowed commands; give subprocess.run a "
                       "literal command.",
                       name);
    if (is_one_of(name, REMOVING_CALLS) && is_root_or_home(text, NULL, &judging->out_of_memory))
        judging_report(judging, RULE_REMOVE_ROOT, line,
                       "This removes everything under / or the home folder; name the folder that you mean.");
    if (is_one_of(name, IMPORT_CALLS))
        check_import(judging, text, line);
    if (text_equal(name, "__import__") && is_one_of(text, POWERFUL_MODULES))
        judging_report(judging, RULE_DYNAMIC_IMPORT, line, "__import__('%s') hides an import; write 'import %s'.", text,
                       text);
    if (to_shell)
        return argument.count > 1 ? judge_words(judging, argument, line) : judge_shell(judging, text, place);
    return is_one_of(name, EVAL_CALLS) && !text_equal(text, SHELL_UNKNOWN)
               ? judge_python(judging, text + strspn(text, " \t"), place, true)
               : 0;
}

static int judge_shell_magic(struct judging *judging, const char *shell, const char *code, size_t line)
{
    const struct language language = {shell, .comment = "#"};
    judging_check_language(judging, &language, line);
    judge_patterns(judging, &language, code, (struct place){line, false});
    if (judging->policy->allowed_commands.items && strstr(code, SHELL_UNKNOWN))
        judging_report(judging, RULE_ALLOWED_COMMANDS, line,
                       "A command with a variable in it cannot be held against the list of allowed commands; write it "
                       "out.");
    return judge_shell(judging, code, (struct place){line, false});
}

/* One that cannot be read, such as %run, does no more than an import could. So only a restricted profile minds it. */
static int check_magic(struct judging *judging, const char *kind, const char *code, size_t line)
{
    if (is_shell(kind))
        return judge_shell_magic(judging, kind, code, line);
    if (policy_is_restricted(judging->check->profile))
        judging_report(judging, RULE_UNCHECKED, line, "What %.80s runs cannot be checked; write it as plain Python.",
                       code);
    return 0;
}

static int judge_report(struct judging *judging, struct frame report, struct place place, bool evaluated)
{
    for (const char *kind = NULL; !text_equal(kind = frame_text(&report), "end");) {
        size_t line = line_at(place, (uint32_t)frame_number(&report));
        const char *name = frame_text(&report);
        AUTO(free_p) char **words = frame_list(&report, 0);
        judging->out_of_memory |= !words && !report.malformed;
        if (!words || report.malformed) {
            judging_report(judging, RULE_UNCHECKED, place.line,
                           "Python's parser gave no answer for this code; make it shorter or less deeply nested.");
            return 0;
        }
        struct texts argument = {(const char **)words, 0};
        while (words[argument.count])
            argument.count++;
        if (text_equal(kind, "import"))
            check_import(judging, name, line);
        else if (text_equal(kind, "call"))
            TRY(check_call(judging, name, argument, line));
        else if (text_equal(kind, "magic") && argument.count == 1)
            TRY(check_magic(judging, name, words[0], line));
        else if (evaluated && is_one_of(name, TRICKS))
            judging_report(judging, RULE_DUNDER_EVAL, line,
                           "This hands eval or exec code that reaches for %s; write that code out plainly.", name);
    }
    return 0;
}

int judge_python(struct judging *judging, const char *code, struct place place, bool evaluated)
{
    /* What a cell hands to eval can reach IPython's shell too. A shell line's `python -c` cannot. */
    bool is_cell = judging->check->is_cell && (judging->depth == 0 || evaluated);
    static const char *const origins[2][2] = {{"string", "file"}, {"cell-string", "cell"}};
    if (!judging_afford(judging, strlen(code), 0, place.line) ||
        !((is_cell && may_have_magic(code)) || may_break_a_rule(judging->policy, code, evaluated)) ||
        !judging_enter(judging, "", place.line))
        return 0;
    AUTO(buffer_free) struct buffer question = {0};
    AUTO(buffer_free) struct buffer report = {0};
    buffer_printf(&question, "%s" SHELL_CALLS EVAL_CALLS IMPORT_CALLS REMOVING_CALLS "\n",
                  origins[is_cell][place.has_lines]);
    size_t start = question.size;
    buffer_append_text(&question, code);
    /* In code from a string, a name stands in for each part that is filled in at run time. */
    for (size_t i = start; judging->depth > 1 && i < question.size; i++)
        if (strchr(SHELL_OUTPUT SHELL_HOME, question.data[i]))
            question.data[i] = '_';
    if (question.failed)
        return fail_memory(judging->error);
    struct policy_check *check = judging->check;
    if (++check->inspections <= MAX_INSPECTIONS)
        TRY(check->inspect(check->context, &question, &report, judging->error));
    TRY(judge_report(judging, (struct frame){.bytes = buffer_text(&report), .size = report.size}, place, evaluated));
    judging->depth--;
    return 0;
}
