/* What programs and paths mean. */
#pragma once

#include "config/config.h"

/* Whether `word` is one of `choices`, which has a space before and after each. */
bool is_one_of(const char *word, const char *choices);
bool is_shell(const char *program);
bool is_python(const char *program);
/* For a program such as sudo or xargs: the command that it starts. Gives false for any other. */
bool wrapped_command(struct texts words, struct texts *inner);

/* These two set `out_of_memory` where their answer cannot be relied on. */

/* Whether it is /, the home folder, or all that is in one. `folder` is the current one, or NULL. */
bool is_root_or_home(const char *path, const char *folder, bool *out_of_memory);
bool is_disk_device(const char *path, bool *out_of_memory);
