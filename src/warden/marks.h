/* Whether any file in the writable mounts has been touched since a mark, by inotify. It spares a program's next test
 * the scrub and the return of its files, and is only ever a shortcut. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>

/* No process of the code's may be running. */
void marks_set(const struct settings *settings);

/* False in any doubt. A write through mmap shows only when its file is closed, so the code's processes must be gone. */
bool marks_are_untouched(void);

void marks_forget(void);
