#include "warden/programs.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

static char known[16][128];
static size_t made;

static const char *path_among(char **variables)
{
    const char *path = NULL;
    for (; *variables; variables++)
        if (!path && text_starts_with(*variables, "PATH="))
            path = *variables + strlen("PATH=");
    return path;
}

static bool is_fixed(const char *folder)
{
    AUTO(free_p) char *real = realpath(folder, NULL);
    struct stat root;
    struct stat status;
    struct statvfs mount;
    return real && text_equal(real, folder) && stat("/", &root) == 0 && stat(folder, &status) == 0 &&
           status.st_dev == root.st_dev && statvfs(folder, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

static const char *search(const char *path, const char *name)
{
    char file[sizeof known[0]];
    for (size_t length = 0; *path; path += length + (path[length] == ':')) {
        length = strcspn(path, ":");
        if (length + strlen(name) + 2 > sizeof file)
            return NULL;
        snprintf(file, sizeof file, "%.*s", (int)length, path);
        if (!is_fixed(file))
            return NULL;
        snprintf(file + length, sizeof file - length, "/%s", name);
        if (lstat(file, &(struct stat){0}) == 0)
            return memcpy(known[made++ % COUNT(known)], file, sizeof file);
        if (errno != ENOENT)
            return NULL;
    }
    return NULL;
}

const char *program_find(const struct settings *settings, char **variables, const char *name)
{
    const char *path = path_among(settings->environment);
    if (!path || !*name || strchr(name, '/') || path_among(variables))
        return NULL;
    for (size_t i = 0; i < COUNT(known); i++)
        if (text_equal(path_leaf(known[i]), name))
            return known[i];
    return search(path, name);
}

void programs_forget(void)
{
    memset(known, 0, sizeof known);
}
