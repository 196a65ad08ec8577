#include "cli/input.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/console.h"

#include <fts.h>
#include <strings.h>
#include <sys/stat.h>

DEFINE_RELEASE(FTS, fts_close)

/* Reads a little past the limit, and leaves the refusal to the library. */
static int read_input(const char *path, size_t limit, struct buffer *bytes, sandpool_error **error)
{
    bool own_stdin = text_equal(path, "-");
    if (own_stdin && isatty(STDIN_FILENO))
        console_say("reading from the terminal; end with Ctrl-D");
    errno = -(own_stdin ? buffer_read_fd(bytes, STDIN_FILENO, limit) : buffer_read_file(bytes, path, limit));
    return errno && errno != EFBIG ? fail_errno(error, "cannot read %s", own_stdin ? "stdin" : path) : 0;
}

static const char *language_of_file(const char *path)
{
    /* A .sh file is as likely to be written for bash, which runs both. */
    static const char *const languages[][2] = {
        {".py", "python"}, {".sh", "bash"}, {".js", "javascript"}, {".mjs", "javascript"}};
    const char *extension = strrchr(path_leaf(path), '.');
    for (size_t i = 0; extension && i < COUNT(languages); i++)
        if (strcasecmp(extension, languages[i][0]) == 0)
            return languages[i][1];
    return NULL;
}

int input_add_code(sandpool_request *request, const char *path, const char *language, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    TRY(read_input(path, SANDPOOL_MAX_CODE_BYTES, &text, error));
    language = language ? language : language_of_file(path);
    int result = language ? sandpool_request_add_block(request, language, text.data, text.size, &cause)
                          : sandpool_request_set_markdown(request, text.data, text.size, &cause);
    return result < 0
               ? fail(error, result, "%s: %s", text_equal(path, "-") ? "stdin" : path, sandpool_error_message(cause))
               : 0;
}

int input_add_stdin(sandpool_request *request, const char *path, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    TRY(read_input(path, SANDPOOL_MAX_STDIN_BYTES, &bytes, error));
    return sandpool_request_set_stdin(request, bytes.data, bytes.size, error);
}

/* A link inside the folder is left out: it could hand the code any file on the host. */
static int add_folder(sandpool_request *request, const char *path, sandpool_error **error)
{
    AUTO(free_p) char *root = realpath(path, NULL);
    AUTO(fts_close_p) FTS *walk = root ? fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    if (!walk)
        return fail_errno(error, "cannot read %s", path);
    /* "." stands for what is in the current folder, as it does for cp. */
    size_t prefix =
        text_equal(path, ".") || text_equal(path, "./") ? strlen(root) + 1 : (size_t)(path_leaf(root) - root);
    for (const FTSENT *entry = NULL; (entry = fts_read(walk));) {
        errno = entry->fts_errno;
        if (errno)
            return fail_errno(error, "cannot read %s", entry->fts_path);
        if (entry->fts_info == FTS_F)
            TRY(sandpool_request_add_host_file(request, entry->fts_path + prefix, entry->fts_path, error));
        else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            console_say("leaving out %s, which is not a regular file", entry->fts_path);
    }
    return 0;
}

int input_add_files(sandpool_request *request, const char *path, sandpool_error **error)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return add_folder(request, path, error);
    return sandpool_request_add_host_file(request, path_leaf(path), path, error);
}
