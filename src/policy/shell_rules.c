#include "policy/shell_rules.h"

#include "base/files.h"
#include "base/text.h"
#include "policy/shell.h"
#include "policy/shell_facts.h"

/* Variables that change which program a name means, or add code to it. */
#define STEERING " PATH BASH_ENV ENV LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT PS4 SHELLOPTS BASH_CMDS BASH_ALIASES "

enum { MAX_FOLDER = 64 };

/* One command, with what those before it have shown. */
struct scene {
    struct judging *judging;
    const struct shell_command *command;
    struct place place;
    size_t line;
    const char *folder;  /* of the last cd */
    size_t folder_shell; /* where that ran */
    const char *folder_function;
    bool download_is_piped, download_is_inside; /* into it; in one of its substitutions */
    bool downloads;
    bool home_was_moved;
    const char *echoed; /* what is piped into it, where that is plain to see */
};

static int judge_command(struct scene *scene, struct texts words);

static void cannot_judge(const struct scene *scene, const char *what)
{
    if (scene->judging->policy->allowed_commands.items)
        judging_report(scene->judging, RULE_ALLOWED_COMMANDS, scene->line,
                       "%s cannot be held against the list of allowed commands; write each command out plainly.", what);
}

static void check_allowed(const struct scene *scene, const char *program)
{
    const struct texts *allowed = &scene->judging->policy->allowed_commands;
    if (!allowed->items)
        return;
    const char *name = path_leaf(program);
    bool in_system = text_starts_with(program, "/bin/") ? name == program + 5
                                                        : text_starts_with(program, "/usr/bin/") && name == program + 9;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < allowed->count; i++) {
        if (text_equal(allowed->items[i], program) || (in_system && text_equal(allowed->items[i], name)))
            return;
        buffer_append_listed(&names, allowed->items[i]);
    }
    if (strpbrk(program, SHELL_UNKNOWN SHELL_HOME))
        cannot_judge(scene, "A command whose name is made at run time");
    else
        judging_report(scene->judging, RULE_ALLOWED_COMMANDS, scene->line,
                       "The command '%.80s' is not allowed; use only: %.600s.", program,
                       names.size ? names.data : "none");
}

static void check_assignment(struct scene *scene, const char *word)
{
    char name[24];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "=+["), word);
    scene->home_was_moved |= text_starts_with(word, "HOME=");
    if (is_one_of(name, STEERING))
        cannot_judge(scene, "A script that sets PATH or its kin");
}

static bool means_everything(const struct scene *scene, const char *path)
{
    bool from_home = *path == *SHELL_HOME || (*path != '/' && scene->folder && *scene->folder == *SHELL_HOME);
    return !(from_home && scene->home_was_moved) &&
           is_root_or_home(path, scene->folder, &scene->judging->out_of_memory);
}

static void report_root(const struct scene *scene)
{
    judging_report(scene->judging, RULE_REMOVE_ROOT, scene->line,
                   "This removes everything under / or the home folder; name the files or the folder that you mean.");
}

static void check_rm(const struct scene *scene, struct texts words)
{
    bool recursive = false;
    bool of_root = false;
    bool options_ended = false;
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        if (options_ended || *word != '-')
            of_root |= means_everything(scene, word);
        else
            recursive |= word[1] == '-' ? text_starts_with(word, "--r") : strpbrk(word, "rR") != NULL;
        options_ended |= text_equal(word, "--");
    }
    if (recursive && of_root)
        report_root(scene);
}

/* With no test that would spare any file. */
static bool finds_all_to_remove(struct texts words)
{
    size_t i = 2;
    while (i < words.count && is_one_of(words.items[i], " -depth -xdev -mindepth -type 0 1 f "))
        i++;
    return (i < words.count && text_equal(words.items[i], "-delete")) ||
           (i + 1 < words.count && text_equal(words.items[i], "-exec") &&
            text_equal(path_leaf(words.items[i + 1]), "rm"));
}

static int check_find(struct scene *scene, struct texts words)
{
    if (words.count > 2 && means_everything(scene, words.items[1]) && finds_all_to_remove(words))
        report_root(scene);
    for (size_t i = 1; i < words.count; i++) {
        if (!is_one_of(words.items[i], " -exec -execdir -ok -okdir "))
            continue;
        struct texts inner = {words.items + i + 1, 0};
        while (++i < words.count && !is_one_of(words.items[i], " ; + "))
            inner.count++;
        if (!judging_enter(scene->judging, "", scene->line))
            break;
        TRY(judge_command(scene, inner));
        scene->judging->depth--;
    }
    return 0;
}

static void check_written(const struct scene *scene, const char *path)
{
    if (is_disk_device(path, &scene->judging->out_of_memory))
        judging_report(scene->judging, RULE_DISK_WRITE, scene->line,
                       "This writes to the disk device %.80s; write to a file in the workspace instead.", path);
}

static void check_disk_tools(const struct scene *scene, const char *name, struct texts words)
{
    bool writes_all = text_starts_with(name, "mkfs") || is_one_of(name, " mke2fs mkswap wipefs shred blkdiscard tee ");
    for (size_t i = 1; i < words.count; i++) {
        if (writes_all || (text_equal(name, "cp") && i == words.count - 1))
            check_written(scene, words.items[i]);
        else if (text_equal(name, "dd") && text_starts_with(words.items[i], "of="))
            check_written(scene, words.items[i] + strlen("of="));
    }
}

static void report_download(const struct scene *scene)
{
    judging_report(scene->judging, RULE_DOWNLOAD_TO_SHELL, scene->line,
                   "This runs a download unread; write the commands out instead.");
}

/* Code, or the name of a file of code, that a substitution may have made. */
static void check_source(const struct scene *scene, const char *source)
{
    if (scene->download_is_inside && text_starts_with(source, SHELL_OUTPUT))
        report_download(scene);
}

static int judge_inner_shell(const struct scene *scene, const char *code, struct place place)
{
    check_source(scene, code);
    if (strstr(code, SHELL_UNKNOWN))
        cannot_judge(scene, "Shell code that is put together at run time");
    return judge_shell(scene->judging, code, place);
}

/* Where an interpreter gets its code: after -c, from a file, or with neither from stdin. */
struct invocation {
    const char *code, *file;
};

static struct invocation read_invocation(struct texts words)
{
    bool has_code = false;
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_short = word[0] == '-' && word[1] != '-';
        if (*word != '-' && *word != '+')
            return has_code ? (struct invocation){.code = word}
                            : (struct invocation){.file = text_equal(word, "/dev/stdin") ? NULL : word};
        has_code |= is_short && strchr(word, 'c');
        if (is_short && word[1] == 'm' && is_python(words.items[0]))
            return (struct invocation){.file = word};
        if (is_short && !has_code && (!word[1] || (is_shell(words.items[0]) && strchr(word, 's'))))
            break;
        i += word[1] != '-' && strchr("oOWX", word[strlen(word) - 1]);
    }
    return (struct invocation){0};
}

static int check_interpreter(const struct scene *scene, struct texts words)
{
    struct invocation invocation = read_invocation(words);
    const struct shell_input *input = invocation.file ? NULL : scene->command->input;
    const char *code = invocation.code ? invocation.code : input ? input->text : NULL;
    struct place place = {scene->line, false};
    if (input && !invocation.code)
        place = (struct place){line_at(scene->place, input->line), scene->place.has_lines};
    bool reads_stdin = !code && !invocation.file;
    if (reads_stdin && scene->download_is_piped)
        report_download(scene);
    if (!is_shell(words.items[0]))
        return code ? scene->judging->judge_python(scene->judging, code, place, false) : 0;
    if (code)
        return judge_inner_shell(scene, code, place);
    if (invocation.file)
        check_source(scene, invocation.file);
    else if (scene->download_is_inside)
        report_download(scene);
    cannot_judge(scene, "A shell that reads a file or a pipe");
    return reads_stdin && scene->echoed ? judge_shell(scene->judging, scene->echoed, place) : 0;
}

static int check_eval(const struct scene *scene, struct texts words)
{
    AUTO(buffer_free) struct buffer code = {0};
    for (size_t i = 1; i < words.count; i++)
        buffer_printf(&code, "%s ", words.items[i]);
    scene->judging->out_of_memory |= code.failed;
    return judge_inner_shell(scene, buffer_text(&code), (struct place){scene->line, false});
}

static int check_program(struct scene *scene, const char *name, struct texts words)
{
    scene->downloads |= is_one_of(name, " curl wget ");
    check_disk_tools(scene, name, words);
    if (is_one_of(name, " cd pushd popd ")) {
        const char *folder = words.count > 1 ? words.items[1] : text_equal(name, "cd") ? SHELL_HOME : "";
        scene->folder = strlen(folder) < MAX_FOLDER ? folder : NULL;
        scene->folder_shell = scene->command->shell;
        scene->folder_function = scene->command->function;
    }
    if (text_equal(name, "rm"))
        check_rm(scene, words);
    if (is_one_of(name, " source . ") && words.count > 1)
        check_source(scene, words.items[1]);
    if (is_one_of(name, " source . alias hash enable "))
        cannot_judge(scene, "What source, alias, hash and enable do");
    if (text_equal(name, "trap") && words.count > 2 && !text_equal(words.items[1], "-"))
        return judge_inner_shell(scene, words.items[1 + text_equal(words.items[1], "--")],
                                 (struct place){scene->line, false});
    for (size_t i = 1; text_equal(name, "su") && i + 1 < words.count; i++)
        if (is_one_of(words.items[i], " -c --command "))
            return judge_inner_shell(scene, words.items[i + 1], (struct place){scene->line, false});
    if (text_equal(name, "eval"))
        return check_eval(scene, words);
    if (text_equal(name, "find"))
        return check_find(scene, words);
    return is_shell(name) || is_python(name) ? check_interpreter(scene, words) : 0;
}

/* What a wrapper or a declaration is given before any command. */
static void check_settings(struct scene *scene, struct texts words)
{
    bool is_env = text_equal(path_leaf(words.items[0]), "env");
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        check_assignment(scene, word);
        if (is_env && *word == '-' && (word[1] == '-' ? word[2] == 's' : strchr(word, 'S') != NULL))
            cannot_judge(scene, "What env -S runs");
    }
}

static int judge_command(struct scene *scene, struct texts words)
{
    if (words.count == 0 || !judging_afford(scene->judging, 0, words.count, scene->line))
        return 0;
    for (struct texts inner; wrapped_command(words, &inner); words = inner) {
        check_allowed(scene, words.items[0]);
        check_settings(scene, (struct texts){words.items, words.count - inner.count});
    }
    const char *name = path_leaf(words.items[0]);
    check_allowed(scene, words.items[0]);
    if (is_one_of(name, " env export declare typeset local readonly read mapfile readarray getopts let ") ||
        (text_equal(name, "printf") && words.count > 2 && text_equal(words.items[1], "-v")))
        check_settings(scene, words);
    return check_program(scene, name, words);
}

/* A function that does nothing but start copies of itself. Looks at the commands from `at` that share a function with
 * the first, and gives how many they are. */
static size_t check_fork_bomb(const struct scene *scene, const struct buffer *commands, size_t at)
{
    AUTO(shell_reader_free) struct shell_reader reader = {commands, .at = at};
    const struct shell_command *each = &reader.command;
    size_t length = 0;
    bool only_itself = true;
    bool forks = false;
    for (; shell_reader_next(&reader) && each->function == scene->command->function; length++) {
        only_itself &= each->function && each->words.count > 0 && text_equal(each->words.items[0], each->function);
        forks |= each->forks;
    }
    scene->judging->out_of_memory |= reader.lists.failed;
    if (only_itself && forks)
        judging_report(scene->judging, RULE_FORK_BOMB, scene->line,
                       "This function starts copies of itself without end; use a loop with a bound instead.");
    return length;
}

static int judge_commands(struct scene *scene, const struct buffer *commands)
{
    AUTO(shell_reader_free) struct shell_reader reader = {.packed = commands};
    const struct shell_command *command = scene->command = &reader.command;
    size_t after_download = 0; /* one more than the index of the last */
    const char *echoed = NULL; /* by the command before */
    for (size_t i = 0, next_function = 0, at = 0; shell_reader_next(&reader); i++, at = reader.at) {
        scene->line = line_at(scene->place, command->line);
        scene->download_is_inside = after_download > command->first_inner;
        scene->download_is_piped = after_download > command->first_upstream;
        scene->downloads = false;
        scene->echoed = command->first_upstream + 1 == i && command->first_inner == i ? echoed : NULL;
        if (command->shell != scene->folder_shell || command->function != scene->folder_function)
            scene->folder = NULL;
        if (i == next_function)
            next_function += check_fork_bomb(scene, commands, at);
        for (size_t j = 0; j < command->assignments.count; j++)
            check_assignment(scene, command->assignments.items[j]);
        for (size_t j = 0; j < command->outputs.count; j++)
            check_written(scene, command->outputs.items[j]);
        TRY(judge_command(scene, command->words));
        after_download = scene->downloads ? i + 1 : after_download;
        const struct texts *words = &command->words;
        echoed = words->count == 2 && is_one_of(words->items[0], " echo printf ") ? words->items[1] : NULL;
    }
    scene->command = NULL;
    scene->judging->out_of_memory |= reader.lists.failed;
    return 0;
}

int judge_words(struct judging *judging, struct texts words, size_t line)
{
    return judge_command(&(struct scene){judging, &(struct shell_command){0}, {line, false}, .line = line}, words);
}

int judge_shell(struct judging *judging, const char *code, struct place place)
{
    if (!judging_enter(judging, code, place.line))
        return 0;
    AUTO(shell_script_free) struct shell_script script = {0};
    shell_split(code, &script);
    if (script.out_of_memory)
        return fail_memory(judging->error);
    struct scene scene = {judging, .place = place, .line = line_at(place, script.fault_line)};
    if (script.past_limits)
        judging_report(judging, RULE_UNCHECKED, scene.line,
                       "The script has over %d words, or is nested too much (at most %d levels); simplify it, and send "
                       "data as files.",
                       SHELL_MAX_WORDS, SHELL_MAX_DEPTH);
    else if (script.fault_line)
        cannot_judge(&scene, "A script with a syntax error");
    if (judging_afford(judging, script.copied, script.words, place.line))
        TRY(judge_commands(&scene, &script.commands));
    judging->depth--;
    return 0;
}
