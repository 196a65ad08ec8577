#include "run/hints.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "egress/rules.h"

#include <signal.h>

/* Errors are at the end of a stream. Further up, the same words are more likely to be data. */
enum { SEARCHED_TAIL = 4 << 10 };

enum cause {
    NO_CAUSE,
    MODULE,
    STDIN,
    NETWORK,
    DISK,
    PROCESSES,
    READ_ONLY,
    OPEN_FILES,
    FILE_SIZE,
    MEMORY,
    COMMAND,
    NOTEBOOK
};

/* The earlier wins: a failed pip install speaks of the network first and of the package afterwards. */
static const struct {
    const char *words;
    enum cause cause;
} signs[] = {
    {"No space left on device", DISK},
    {"ENOSPC", DISK},
    {"Network is unreachable", NETWORK},
    {"Network unreachable", NETWORK},
    {"failure in name resolution", NETWORK},
    {"Name or service not known", NETWORK},
    {"Could not resolve", NETWORK},
    {"bad address '", NETWORK},
    {"EAI_AGAIN", NETWORK},
    {"ENETUNREACH", NETWORK},
    {"Address family not supported", NETWORK},
    {"EAFNOSUPPORT", NETWORK},
    {"ENOTFOUND", NETWORK},
    {"No module named '", MODULE},
    {"Cannot find module '", MODULE},
    {"Cannot find package '", MODULE},
    {"EOF when reading a line", STDIN},
    {"Resource temporarily unavailable", PROCESSES},
    {"can't start new thread", PROCESSES},
    {"Cannot fork", PROCESSES},
    {"can't fork", PROCESSES},
    {"Read-only file system", READ_ONLY},
    {"EROFS", READ_ONLY},
    {"Too many open files", OPEN_FILES},
    {"EMFILE", OPEN_FILES},
    {"File too large", FILE_SIZE},
    {"MemoryError", MEMORY},
    {"Cannot allocate memory", MEMORY},
    {"Memory allocation", MEMORY},
    {"failed to map segment", MEMORY},
    {"command not found", COMMAND},
    {"\n    !pip ", NOTEBOOK},
    {"\n    %matplotlib", NOTEBOOK},
    {"name 'display' is not defined", NOTEBOOK},
};

/* Sets `after` to what follows the words. */
static enum cause find_cause(const struct buffer *text, const char **after)
{
    size_t size = text->size < SEARCHED_TAIL ? text->size : SEARCHED_TAIL;
    for (size_t i = 0; i < COUNT(signs); i++) {
        const char *found = memmem(buffer_text(text) + text->size - size, size, signs[i].words, strlen(signs[i].words));
        if (found) {
            *after = found + strlen(signs[i].words);
            return signs[i].cause;
        }
    }
    return NO_CAUSE;
}

static const char *describe_egress(sandpool_result *result, const struct profile *profile, const char *opening)
{
    AUTO(buffer_free) struct buffer hosts = {0};
    egress_describe(&profile->egress, &hosts);
    return result_line(result, "%s; the sandbox may reach only %s, through the proxy in $https_proxy.", opening,
                       buffer_text(&hosts));
}

static const char *describe(sandpool_result *result, const struct profile *profile, enum cause cause, const char *after)
{
    const struct limits *limits = &profile->limits;
    if (profile->egress.count > 0 && (cause == MODULE || cause == COMMAND || cause == NETWORK))
        return describe_egress(
            result, profile, cause == NETWORK ? "There is no direct network and no DNS" : "That is not installed yet");
    switch (cause) {
    case MODULE: {
        size_t length = strspn(after, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/@");
        return result_line(
            result, "The module '%.*s' is not installed, and there is no network to fetch it; use what is installed.",
            length < 80 ? (int)length : 80, after);
    }
    case STDIN:
        return "The code read past the end of stdin, and nobody can type here; put the values in the code.";
    case NETWORK:
        return "The sandbox has no network; work with the packages and files that are already there.";
    case DISK:
        return result_line(result, "A disk is full (%s holds %s, and " SANDBOX_TMP " %s); delete files or write less.",
                           profile->workspace, show_size(limits->workspace).text, show_size(limits->tmp).text);
    case PROCESSES:
        return result_line(result, "The sandbox allows %s processes and threads in all; start fewer at once.",
                           show_count(limits->pids).text);
    case READ_ONLY:
        return result_line(result, "That path is read-only; write under %s or " SANDBOX_TMP ".", profile->workspace);
    case OPEN_FILES:
        return result_line(result, "A process may have %s files open; close each before opening more.",
                           show_count(limits->open_files).text);
    case FILE_SIZE:
        return limits->file_size
                   ? result_line(result, "A file may hold at most %s; write less.", show_size(limits->file_size).text)
                   : NULL;
    case MEMORY:
        return result_line(result, "The code needed more than its %s of memory; work on the data in smaller pieces.",
                           show_size(limits->address_space && limits->address_space < limits->memory
                                         ? limits->address_space
                                         : limits->memory)
                               .text);
    case COMMAND:
        return "A command is not installed, and there is no network to fetch it; use what is installed.";
    case NOTEBOOK:
        return "This is plain Python, with no '!' or '%' lines and no display(); use print, and what is installed.";
    case NO_CAUSE:
        break;
    }
    return NULL;
}

static bool ended_by(const sandpool_block *block, int signal)
{
    return block->exit_code == 128 + signal;
}

const char *hint_for(sandpool_result *result, const struct plan *plan, const sandpool_block *block,
                     struct outcome outcome)
{
    const struct limits *limits = &plan->profile->limits;
    if (block->status == SANDPOOL_TIMEOUT && plan->deadline && clock_now() >= plan->deadline)
        return "The session has used up its running time; open a new one.";
    if (block->status == SANDPOOL_TIMEOUT)
        return result_line(result, "The block was stopped at its time limit of %s; do less in one block.",
                           show_duration(plan->timeout_ms).text);
    if (outcome.killed_for_memory)
        return result_line(result,
                           "A process was killed at the memory limit of %s, which counts files too; work on the data "
                           "in smaller pieces.",
                           show_size(limits->memory).text);
    if (block->status != SANDPOOL_FAILED)
        return NULL;
    if (limits->cpu_time && ended_by(block, SIGXCPU))
        return result_line(result, "The block was stopped at its limit of %s of CPU time; compute less in one block.",
                           show_duration(limits->cpu_time).text);
    const char *after = "";
    enum cause cause = ended_by(block, SIGXFSZ) ? FILE_SIZE : find_cause(&block->err.text, &after);
    if (cause == NO_CAUSE)
        cause = find_cause(&block->out.text, &after);
    if (cause == NO_CAUSE && outcome.ending == ENDING_SIGNALLED)
        return result_line(result, "The block was ended by signal %d (%s).", outcome.value, strsignal(outcome.value));
    return describe(result, plan->profile, cause, after);
}
