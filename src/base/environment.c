#include "base/environment.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

const char *environment_value(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool user_folder(const char *variable, const char *under_home, struct buffer *path)
{
    if (environment_value(variable)) {
        buffer_append_text(path, environment_value(variable));
        return true;
    }
    const char *home = environment_value("HOME");
    char space[4096];
    struct passwd entry;
    struct passwd *found = NULL;
    if (!home && getpwuid_r(getuid(), &entry, space, sizeof space, &found) == 0 && found)
        home = found->pw_dir;
    if (home)
        buffer_printf(path, "%s/%s", home, under_home);
    return home;
}
