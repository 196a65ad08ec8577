#include "front/e2b/entries.h"

#include "base/files.h"
#include "front/api/files.h"
#include "session/files.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

struct target {
    uint32_t mode;
    char path[PATH_MAX];
};

struct description {
    const struct caller *caller;
    const char *key;
    struct json_writer *json;
};

static void note_target(void *context, const sandpool_entry *entry)
{
    struct target *target = context;
    target->mode = entry->mode;
    snprintf(target->path, sizeof target->path, "%s", entry->target);
}

void e2b_put_metadata(const char *lines, struct json_writer *json)
{
    AUTO(free_p) char *copy = *lines ? strdup(lines) : NULL;
    if (!copy)
        return;
    json_open(json, "metadata", '{');
    for (char *rest = copy, *value = NULL; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, ":");
        if (value)
            json_put_text(json, name, value);
    }
    json_close(json, '}');
}

static void put_permissions(struct json_writer *json, uint32_t mode)
{
    char text[] = "-rwxrwxrwx";
    for (unsigned i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            text[i + 1] = '-';
    json_put_format(json, "permissions", "%c%s", S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-', text + 1);
}

void e2b_put_entry(const struct caller *caller, const char *path, const sandpool_entry *entry, const char *key,
                   struct json_writer *json)
{
    struct target target;
    note_target(&target, entry);
    /* One that leads nowhere stays a link. */
    if (S_ISLNK(entry->mode))
        session_stat_target(caller, path, note_target, &target, NULL);
    json_open(json, key, '{');
    json_put_text(json, "name", path[1] ? path_leaf(path) : path);
    json_put_text(json, "type",
                  S_ISDIR(target.mode)   ? "FILE_TYPE_DIRECTORY"
                  : S_ISLNK(target.mode) ? "FILE_TYPE_SYMLINK"
                                         : "FILE_TYPE_FILE");
    json_put_text(json, "path", path);
    json_put_integer(json, "size", (int64_t)entry->size);
    json_put_integer(json, "mode", target.mode & ACCESSPERMS);
    put_permissions(json, entry->mode);
    json_put_text(json, "owner", entry->uid ? "user" : "root");
    json_put_text(json, "group", entry->gid ? "user" : "root");
    files_put_time(json, "modifiedTime", entry->modified_seconds, entry->modified_nanoseconds);
    if (S_ISLNK(entry->mode)) {
        json_put_text(json, "symlinkTarget", target.path);
        json_put_bool(json, "isSymlink", true);
    }
    e2b_put_metadata(entry->metadata, json);
    json_close(json, '}');
}

static void put_found(void *context, const sandpool_entry *entry)
{
    const struct description *description = context;
    e2b_put_entry(description->caller, entry->path, entry, description->key, description->json);
}

int e2b_describe(const struct caller *caller, const char *path, const char *key, struct json_writer *json,
                 sandpool_error **error)
{
    return session_stat(caller, path, put_found, &(struct description){caller, key, json}, error);
}
