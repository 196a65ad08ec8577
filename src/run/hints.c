#include "run/hints.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "egress/rules.h"

#include <ctype.h>
#include <signal.h>
#include <sys/param.h>

/* Errors are at the end of a stream. Further up, the same words are more likely to be data. */
enum { SEARCHED_TAIL = 4 << 10 };

enum cause {
    NO_CAUSE,
    MODULE,
    NODE_MODULE,
    STDIN,
    NETWORK,
    DISK,
    PROCESSES,
    READ_ONLY,
    OPEN_FILES,
    FILE_SIZE,
    MEMORY,
    COMMAND,
    NOTEBOOK,
    NOTEBOOK_IN_SHELL,
    BARE_PIP,
    BARE_AWAIT,
    REQUIRE_IN_MODULE,
    IMPORT_IN_SCRIPT,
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
    {"Cannot find module '", NODE_MODULE},
    {"Cannot find package '", NODE_MODULE},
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
    {": !pip: ", NOTEBOOK_IN_SHELL},
    {"fg: no job control", NOTEBOOK_IN_SHELL}, /* a line that starts with % */
    {"command not found", COMMAND},
    {"name 'display' is not defined", NOTEBOOK},
    {"name 'get_ipython' is not defined", NOTEBOOK},
    {"SyntaxError: a magic needs its %", BARE_PIP},
    {"SyntaxError: 'await' outside function", BARE_AWAIT},
    {"require is not defined in ES module scope", REQUIRE_IN_MODULE},
    {"Cannot use import statement outside a module", IMPORT_IN_SCRIPT},
};

static const char *tail_of(const struct buffer *text)
{
    return buffer_text(text) + text->size - MIN(text->size, SEARCHED_TAIL);
}

static bool starts_a_magic(const char *text)
{
    return (*text == '%' || *text == '!') && (isalpha((unsigned char)text[1]) || (text[1] && strchr("./", text[1])));
}

/* Whether Python stopped at IPython's syntax: %magic, !command, either of them after "= ", a bare pip, or name?. */
static bool stopped_at_notebook_syntax(const char *code, const struct buffer *errors)
{
    const char *tail = tail_of(errors);
    const char *place = strstr(tail, "\nSyntaxError: ") ? strstr(tail, "\n    ") : NULL;
    if (!place)
        return false;
    /* The error may be reported anywhere in the body of a %%magic. */
    if (text_starts_with(code + strspn(code, " \n"), "%%"))
        return true;
    const char *line = place + strspn(place, "\n ");
    size_t length = strcspn(line, "\n");
    const char *assigned = memmem(line, length, "= ", 2);
    return starts_a_magic(line) || text_starts_with(line, "pip install ") ||
           (assigned && starts_a_magic(assigned + 2)) || line[length - 1] == '?';
}

/* A worker that starts a new interpreter looks for the function in a file, and a cell has none. */
static bool worker_lacks_function(const struct buffer *errors)
{
    const char *tail = tail_of(errors);
    return strstr(tail, "multiprocessing") && strstr(tail, "AttributeError: ") && strstr(tail, "module '__main__'");
}

/* Sets `after` to what follows the words. */
static enum cause find_cause(const struct buffer *text, const char **after)
{
    size_t size = MIN(text->size, SEARCHED_TAIL);
    for (size_t i = 0; i < COUNT(signs); i++) {
        const char *found = memmem(tail_of(text), size, signs[i].words, strlen(signs[i].words));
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

/* Where a package's name is not its module's. To install the module's name could fetch a stranger's package. */
static const char *const package_names[][2] = {
    {"attr", "attrs"},
    {"bs4", "beautifulsoup4"},
    {"Crypto", "pycryptodome"},
    {"cv2", "opencv-python-headless"},
    {"dateutil", "python-dateutil"},
    {"docx", "python-docx"},
    {"dotenv", "python-dotenv"},
    {"fitz", "pymupdf"},
    {"jwt", "pyjwt"},
    {"PIL", "pillow"},
    {"pptx", "python-pptx"},
    {"serial", "pyserial"},
    {"skimage", "scikit-image"},
    {"sklearn", "scikit-learn"},
    {"yaml", "pyyaml"},
};

static int module_length(const char *text)
{
    return (int)MIN(strspn(text, NAME_LETTERS ".-/@"), 80);
}

static const char *describe_missing_module(sandpool_result *result, const char *after, bool is_python)
{
    static const char format[] =
        "The module '%.*s' is not installed, and there is no network to fetch it; use what is installed";
    int length = module_length(after);
    const char *opening = result_line(result, format, length, after);
    const char *package = result_line(result, "%.*s", length, after);
    /* A missing part of a package that is there cannot be installed. */
    if (!is_python || !isalpha((unsigned char)*package) || package[strspn(package, NAME_LETTERS)])
        return result_line(result, "%s.", opening);
    for (size_t i = 0; i < COUNT(package_names); i++)
        package = text_equal(package, package_names[i][0]) ? package_names[i][1] : package;
    return result_line(result, "%s, or have the operator run: sandpool image build --pip %s", opening, package);
}

static const char *describe(sandpool_result *result, const struct profile *profile, enum cause cause, const char *after)
{
    const struct limits *limits = &profile->limits;
    if (profile->egress.count > 0 && (cause == MODULE || cause == NODE_MODULE || cause == COMMAND || cause == NETWORK))
        return describe_egress(
            result, profile, cause == NETWORK ? "There is no direct network and no DNS" : "That is not installed yet");
    if (profile->offload.provider && (cause == MODULE || cause == NODE_MODULE))
        return result_line(result, "The module '%.*s' is not in the provider's image; use what is installed.",
                           module_length(after), after);
    switch (cause) {
    case MODULE:
    case NODE_MODULE:
        return describe_missing_module(result, after, cause == MODULE);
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
    case NOTEBOOK_IN_SHELL:
        return "This is a shell and not a notebook; write the command with no '!' or '%' before it.";
    case BARE_PIP:
        return "Write '%pip install' in a cell, with the '%'.";
    case BARE_AWAIT:
        return "This is a script and not a notebook; put the await in an async function, and call asyncio.run on that.";
    case REQUIRE_IN_MODULE:
        return "An import or a top-level await makes this an ES module, which has no require; use import throughout.";
    case IMPORT_IN_SCRIPT:
        return "Node takes a .js file for CommonJS; name the file .mjs, or use require.";
    case NO_CAUSE:
        break;
    }
    return NULL;
}

static bool ended_by(const sandpool_block *block, int signal)
{
    return block->exit_code == 128 + signal;
}

const char *hint_for(sandpool_result *result, const struct plan *plan, const struct step *step, struct outcome outcome)
{
    const sandpool_block *block = &BUFFER_ITEMS(&result->blocks, sandpool_block)[step->block];
    const struct limits *limits = &plan->profile->limits;
    if (plan->stateful && block->status != SANDPOOL_OK && worker_lacks_function(&block->err.text))
        return "A 'spawn' or 'forkserver' worker cannot find what a cell defined; use the default start method, or "
               "import the function from a file.";
    if (block->status == SANDPOOL_TIMEOUT && plan->deadline && clock_now() >= plan->deadline)
        return "The session has used up its running time; open a new one.";
    if (block->status == SANDPOOL_COMPILE_ERROR && !outcome.killed_for_memory)
        return ending_is_a_stop(outcome.ending) ? "The build was stopped at its time limit; simplify the code."
                                                : "The code did not compile; fix the first error, and send it whole.";
    if (block->status == SANDPOOL_OUT_OF_MEMORY && plan->memory && block->peak_bytes > plan->memory)
        return result_line(result, "The block used more than its %s of memory; work on the data in smaller pieces.",
                           show_size(plan->memory).text);
    if (block->status == SANDPOOL_TIMEOUT && outcome.ending != ENDING_TIMED_OUT)
        return result_line(result, "The block used more than its %s of CPU time; compute less in one block.",
                           show_duration(plan->cpu_ms).text);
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
    /* A cell may give its exception apart from its output. */
    if (cause == NO_CAUSE && block->exception.traceback)
        cause = find_cause(
            &(struct buffer){(char *)block->exception.traceback, .size = strlen(block->exception.traceback)}, &after);
    if (cause == NO_CAUSE && stopped_at_notebook_syntax(step->code, &block->err.text))
        cause = NOTEBOOK;
    if (cause == NO_CAUSE)
        cause = find_cause(&block->out.text, &after);
    if (cause == NO_CAUSE && outcome.ending == ENDING_SIGNALLED)
        return result_line(result, "The block was ended by signal %d (%s).", outcome.value, strsignal(outcome.value));
    return describe(result, plan->profile, cause, after);
}
