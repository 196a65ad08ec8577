#include "base/pem.h"

#include "base/files.h"

#include <stdio.h>
#include <sys/mman.h>

int pem_file_make(struct pem_file *file, const char *text, size_t size, sandpool_error **error)
{
    AUTO(close_p) int fd = memfd_create("pem", MFD_CLOEXEC);
    if (fd < 0 || write_all(fd, text, size) < 0)
        return fail_errno(error, "cannot hold a certificate in memory");
    snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", fd);
    file->fd = TAKE_FD(fd);
    return 0;
}

void pem_file_free(struct pem_file *file)
{
    if (*file->path)
        close(file->fd);
    *file->path = '\0';
}
