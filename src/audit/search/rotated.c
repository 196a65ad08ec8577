#include "audit/search/rotated.h"

#include "audit/search/unpacked.h"
#include "base/buffer.h"
#include "base/text.h"

#include <glob.h>
#include <sys/stat.h>

/* Dates rise with time, and numbers fall. */
static int by_age(const void *left, const void *right, void *name_length)
{
    const char *a = *(char *const *)left + *(size_t *)name_length;
    const char *b = *(char *const *)right + *(size_t *)name_length;
    return *a == '.' && *b == '.' ? strverscmp(b, a) : strcmp(a, b);
}

/* NAME.gz, whole or not, while NAME is still there. One that begins otherwise only shares the name. */
static bool is_packed_copy(const char *path)
{
    const char *ending = strrchr(path, '.');
    AUTO(free_p) char *plain = ending && text_equal(ending, ".gz") ? strndup(path, (size_t)(ending - path)) : NULL;
    uint64_t original = 0;
    uint64_t copy = 0;
    return plain && unpacked_mark(plain, &original, NULL) == 0 && original && unpacked_mark(path, &copy, NULL) == 0 &&
           (!copy || copy == original);
}

int log_files_list(const char *path, struct arena *arena, struct log_files *files, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer pattern = {0};
    AUTO(globfree) glob_t found = {0};
    struct stat status;
    size_t length = strlen(path);
    for (size_t i = 0; i < length; i++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", path[i]) ? "\\" : "", path[i]);
    buffer_append_text(&pattern, "[.-][0-9]*");
    if (glob(buffer_text(&pattern), GLOB_NOSORT, NULL, &found) == 0)
        qsort_r((void *)found.gl_pathv, found.gl_pathc, sizeof(char *), by_age, &length);
    const char **paths = (const char **)arena_alloc(arena, (found.gl_pathc + 1) * sizeof *paths);
    if (!paths || pattern.failed)
        return fail_memory(error);
    bool is_there = stat(path, &status) == 0;
    *files = (struct log_files){path, paths, .newest = is_there ? status.st_ino : 0};
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!is_packed_copy(found.gl_pathv[i]) && !(paths[files->count++] = arena_text(arena, found.gl_pathv[i])))
            return fail_memory(error);
    if (is_there || files->count == 0)
        paths[files->count++] = path;
    return 0;
}

int log_files_confirm(const struct log_files *files, sandpool_error **error)
{
    AUTO(arena_free) struct arena arena = {0};
    struct log_files now;
    TRY(log_files_list(files->path, &arena, &now, error));
    /* Numbered files have the same names after a rotation as before. */
    bool is_same = now.newest == files->newest && now.count == files->count;
    for (size_t i = 0; is_same && i < now.count; i++)
        is_same = text_equal(now.paths[i], files->paths[i]);
    return is_same ? 0 : fail(error, SANDPOOL_E_BUSY, "%s was rotated while it was read; try again", files->path);
}
