#include "policy/shell_facts.h"

#include "base/files.h"
#include "base/text.h"
#include "policy/shell_script.h"

#include <fnmatch.h>

bool is_one_of(const char *word, const char *choices)
{
    size_t length = strlen(word);
    for (const char *found = choices; length > 0 && (found = strstr(found + 1, word));)
        if (found[-1] == ' ' && found[length] == ' ' && !strchr(word, ' '))
            return true;
    return false;
}

bool is_shell(const char *program)
{
    return is_one_of(path_leaf(program), " sh bash dash ash zsh ksh ");
}

bool is_python(const char *program)
{
    const char *name = path_leaf(program);
    return text_starts_with(name, "python") && !name[6 + strspn(name + 6, "0123456789.")];
}

static const struct {
    const char *name;
    const char *valued; /* its options that take the next word */
    size_t operands;    /* before the command */
} wrappers[] = {
    {"sudo", " -u -g -C -D -h -p -R -T -U --user --group ", 0},
    {"doas", " -u -C ", 0},
    {"env", " -u -C --unset --chdir ", 0},
    {"command", " ", 0},
    {"builtin", " ", 0},
    {"exec", " -a ", 0},
    {"coproc", " ", 0},
    {"nohup", " ", 0},
    {"setsid", " ", 0},
    {"busybox", " ", 0},
    {"time", " -f -o --format --output ", 0},
    {"nice", " -n --adjustment ", 0},
    {"ionice", " -c -n --class --classdata ", 0},
    {"stdbuf", " -i -o -e ", 0},
    {"timeout", " -s -k --signal --kill-after ", 1},
    {"xargs", " -a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars ", 0},
};

bool wrapped_command(struct texts words, struct texts *inner)
{
    const char *name = path_leaf(words.items[0]);
    size_t kind = 0;
    while (kind < COUNT(wrappers) && !text_equal(wrappers[kind].name, name))
        kind++;
    /* `command -v` only looks a name up. */
    if (kind == COUNT(wrappers) ||
        (text_equal(name, "command") && words.count > 1 && is_one_of(words.items[1], " -v -V ")))
        return false;
    size_t at = 1;
    while (at < words.count && (words.items[at][0] == '-' || strchr(words.items[at], '=')))
        at += is_one_of(words.items[at], wrappers[kind].valued) ? 2 : 1;
    at += wrappers[kind].operands;
    if (at >= words.count)
        return false;
    *inner = (struct texts){words.items + at, words.count - at};
    return true;
}

/* Appends each part with a slash before it, and resolves dots. */
static void add_parts(struct buffer *clean, const char *path)
{
    for (size_t length = 0; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        const char *slash =
            length == 2 && text_starts_with(path, "..") ? memrchr(buffer_text(clean), '/', clean->size) : NULL;
        if (slash) {
            buffer_truncate(clean, (size_t)(slash - clean->data));
        } else if (length > 2 || strspn(path, ".") < length) {
            buffer_append_text(clean, "/");
            buffer_append(clean, path, length);
        }
    }
}

static bool resolve(const char *path, struct buffer *clean)
{
    bool from_home = *path == *SHELL_HOME;
    if (*path != '/' && !(from_home && strchr("/", path[1])))
        return false;
    buffer_append_text(clean, from_home ? SANDBOX_HOME : "");
    add_parts(clean, path + from_home);
    return true;
}

bool is_root_or_home(const char *path, const char *folder, bool *out_of_memory)
{
    AUTO(buffer_free) struct buffer clean = {0};
    if (!*path || strstr(path, SHELL_UNKNOWN))
        return false;
    if (!resolve(path, &clean)) {
        if (!folder || !resolve(folder, &clean))
            return false;
        add_parts(&clean, path);
    }
    *out_of_memory |= clean.failed;
    const char *leaf = path_leaf(buffer_text(&clean));
    if (*leaf && !leaf[strspn(leaf, "*")])
        buffer_truncate(&clean, clean.size - strlen(leaf) - 1);
    return clean.size == 0 || is_one_of(clean.data, " /home /root " SANDBOX_HOME " ");
}

bool is_disk_device(const char *path, bool *out_of_memory)
{
    static const char *const devices[] = {"[shv]d[a-z]*", "xvd[a-z]*",  "nvme[0-9]*", "mmcblk[0-9]*", "md[0-9]*",
                                          "dm-[0-9]*",    "loop[0-9]*", "disk*",      "mapper/*",     "root"};
    AUTO(buffer_free) struct buffer clean = {0};
    bool is_known = resolve(path, &clean);
    *out_of_memory |= clean.failed;
    if (!is_known || !text_starts_with(buffer_text(&clean), "/dev/"))
        return false;
    for (size_t i = 0; i < COUNT(devices); i++)
        if (fnmatch(devices[i], clean.data + strlen("/dev/"), 0) == 0)
            return true;
    return false;
}
