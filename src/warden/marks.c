#include "warden/marks.h"

#include "base/cleanup.h"
#include "warden/tree.h"

#include <fcntl.h>
#include <sys/inotify.h>

/* Watches count against a quota that every sandbox of this uid shares. */
enum { MOST_FOLDERS = 256 };

#define TOUCHED (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE)

/* It is kept, since closing one takes milliseconds. */
static int events = -1;
static int watches[MOST_FOLDERS];
static size_t watch_count;
static bool is_complete;

static void watch_folder(const char *path)
{
    int watch = is_complete && watch_count < MOST_FOLDERS
                    ? inotify_add_watch(events, path, TOUCHED | IN_ONLYDIR | IN_DONT_FOLLOW)
                    : -1;
    is_complete = watch >= 0;
    if (is_complete)
        watches[watch_count++] = watch;
}

static void watch_entry(const struct tree_entry *entry, void *mount)
{
    if (!S_ISDIR(entry->status->st_mode))
        return;
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", (const char *)mount, entry->path);
    is_complete &= !path.failed;
    watch_folder(path.data);
}

static bool take_events(void)
{
    bool has_any = false;
    for (char dropped[4096]; read(events, dropped, sizeof dropped) > 0;)
        has_any = true;
    return has_any;
}

void marks_forget(void)
{
    while (watch_count > 0)
        inotify_rm_watch(events, watches[--watch_count]);
    is_complete = false;
}

void marks_set(const struct settings *settings)
{
    marks_forget();
    if (events < 0)
        events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    take_events();
    is_complete = events >= 0;
    for (char **mount = settings->writable; *mount; mount++) {
        AUTO(close_p) int root = open(*mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        watch_folder(*mount);
        size_t left_out = tree_walk(root, watch_entry, *mount);
        is_complete &= left_out == 0;
    }
}

bool marks_are_untouched(void)
{
    return is_complete = is_complete && !take_events();
}
