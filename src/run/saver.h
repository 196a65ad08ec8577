/* Saves files, whose names the code chose, inside one folder and nowhere else. A file that cannot be saved costs
 * none of the others. */
#pragma once

#include "base/error.h"

struct saver {
    const char *folder_path; /* NULL, as in a zeroed one, makes every call do nothing */
    int folder, parent, fd;
    const char *path;
    char temporary[48];
    sandpool_error *failure; /* why the first file was not saved */
};

/* Makes the folder, so that a bad one is refused before any code runs. `path` may be NULL, and must outlive it. */
int saver_open(struct saver *saver, const char *path, sandpool_error **error);

/* `path` must last until saver_end. */
void saver_begin(struct saver *saver, const char *path);
void saver_write(struct saver *saver, const char *bytes, size_t size);
void saver_end(struct saver *saver);

/* Drops a file that was not ended. */
void saver_close(struct saver *saver);
