/* A whole folder of a session, as a tar. It holds folders, regular files and links, with their modes, and the times of
 * the files. */
#pragma once

#include "session/caller.h"

#include <sys/types.h>

enum { ARCHIVE_MOST_ENTRIES = 100000 };

/* Takes the next bytes. It is not called before the folder is known to fit. */
typedef int archive_sink(void *context, const void *bytes, size_t size, sandpool_error **error);

/* Gives the next bytes, which last until its next call, and how many they are: 0 at the end. */
typedef ssize_t archive_source(void *context, const void **bytes, sandpool_error **error);

int session_pack(const struct caller *caller, const char *path, archive_sink *sink, void *context,
                 sandpool_error **error);

/* Makes the folder, and adds to what it holds. The tar may be compressed with gzip. */
int session_unpack(const struct caller *caller, const char *path, archive_source *source, void *context,
                   sandpool_error **error);
