/* Texts that uploads attach to files. Extended attributes would serve, but tmpfs has them only from Linux 6.6 on.
 * They go by inode, so they follow a file that is moved. */
#pragma once

#include <sys/stat.h>

/* "" removes a file's. Gives 0 or -errno, with -EDQUOT past the limit. */
int metadata_set(const struct stat *file, const char *text);

/* Or "". */
const char *metadata_of(const struct stat *file);

void metadata_forget(void);
