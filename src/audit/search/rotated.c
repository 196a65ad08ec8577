#include "audit/search/rotated.h"

#include "audit/search/unpacked.h"
#include "base/buffer.h"
#include "base/text.h"

#include <glob.h>
#include <sys/stat.h>

/* Whether the ending is like ".2" or ".2.gz", and not a date like "-20260101", ".20260101" or ".2026-01-01". */
static bool is_numbered(const char *ending)
{
    size_t digits = strspn(ending + 1, "0123456789");
    return *ending == '.' && digits < strlen("YYYYMMDD") && ending[1 + digits] != '-';
}

/* Dated files come first. Dates rise with time, and numbers fall. */
static int by_age(const void *left, const void *right, void *name_length)
{
    const char *a = *(char *const *)left + *(size_t *)name_length;
    const char *b = *(char *const *)right + *(size_t *)name_length;
    if (is_numbered(a) != is_numbered(b))
        return is_numbered(a) ? 1 : -1;
    return is_numbered(a) ? strverscmp(b, a) : strcmp(a + 1, b + 1);
}

static bool was_written_before(const char *path, const char *other_path)
{
    struct stat file;
    struct stat other;
    if (stat(path, &file) < 0 || stat(other_path, &other) < 0)
        return false;
    return file.st_mtime != other.st_mtime ? file.st_mtime < other.st_mtime
                                           : file.st_mtim.tv_nsec < other.st_mtim.tv_nsec;
}

/* A log has both kinds once its rule for rotation has changed, and their names do not say which came first. */
static void merge_numbered_with_dated(const char **paths, size_t count, size_t name_length)
{
    size_t numbered = 0;
    while (numbered < count && !is_numbered(paths[numbered] + name_length))
        numbered++;
    for (size_t dated = 0; dated < numbered && numbered < count; dated++) {
        const char *candidate = paths[numbered];
        if (was_written_before(candidate, paths[dated])) {
            memmove((void *)(paths + dated + 1), (const void *)(paths + dated), (numbered - dated) * sizeof *paths);
            paths[dated] = candidate;
            numbered++;
        }
    }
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
    merge_numbered_with_dated(paths, files->count, length);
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
