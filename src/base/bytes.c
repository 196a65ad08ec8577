#include "base/bytes.h"

#include "base/error.h"
#include "base/files.h"

int write_to_fd(void *fd, const void *bytes, size_t size, sandpool_error **error)
{
    return (errno = -write_all(*(int *)fd, bytes, size)) ? fail_errno(error, "cannot write the archive") : 0;
}

ssize_t read_from_fd(void *source, const void **bytes, sandpool_error **error)
{
    struct fd_source *from = source;
    ssize_t got = TEMP_FAILURE_RETRY(read(from->fd, from->piece, sizeof from->piece));
    *bytes = from->piece;
    return got < 0 ? fail_errno(error, "cannot read the archive") : got;
}
