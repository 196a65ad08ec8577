/* A log as it is found: it is verified, and then appended to. An intact one must stay so. */
#include "../fuzz.h"
#include "audit/log.h"
#include "audit/reader.h"
#include "base/files.h"

#include <fcntl.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[64];
    char head[64];
    snprintf(path, sizeof path, "/dev/shm/sandpool-fuzz-%d", getpid());
    snprintf(head, sizeof head, "/dev/shm/.sandpool-fuzz-%d.head", getpid());
    AUTO(close_p) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write_all(fd, data, size) < 0)
        abort();
    bool was_intact = verify_file(&(struct verification){0}, path, NULL) == 0;
    AUTO(record_free) struct audit_record record = {0};
    record_begin(&record, "fuzz");
    AUTO(close_p) int appended = log_append(path, &(struct chain_key){0}, &record, NULL);
    bool is_intact = verify_file(&(struct verification){0}, path, NULL) == 0;
    unlink(path);
    unlink(head);
    assert(!was_intact || appended < 0 || is_intact);
    return 0;
}
