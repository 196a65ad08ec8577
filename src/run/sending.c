#include "run/sending.h"

#include "sandbox/files.h"

#include <fcntl.h>

struct sending {
    struct channel *channel;
    const struct profile *profile;
    const char *name;
    crypto_hash_sha256_state hash;
    uint64_t size;
};

static int send_bytes(struct sending *sending, const char *bytes, size_t size, sandpool_error **error)
{
    crypto_hash_sha256_update(&sending->hash, (const uint8_t *)bytes, size);
    sending->size += size;
    return files_fail(sending->profile, "write", sending->name, files_write(sending->channel, bytes, size, error),
                      error);
}

static int send_from_host(struct sending *sending, const char *path, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (!is_cancelled(cancel_fd)) {
        char chunk[FRAME_CHUNK];
        ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return got < 0 ? fail_errno(error, "cannot read %s", path) : 0;
        TRY(send_bytes(sending, chunk, (size_t)got, error));
    }
    return fail_cancelled(error);
}

static int send_file(struct job *job, const struct given_file *file, sandpool_error **error)
{
    AUTO(access_free) struct access own = job->turn.session ? (struct access){0} : sandbox_access(job->sandbox);
    AUTO(channel_close_p) struct channel *channel = NULL;
    TRY(files_begin_write(job->turn.session ? &job->turn.session->access : &own,
                          (struct write_order){file->name, .mode = file->executable ? 0755 : 0644}, &channel, error));
    struct sending sending = {channel, job->plan.profile, .name = file->name};
    crypto_hash_sha256_init(&sending.hash);
    TRY(file->host_path ? send_from_host(&sending, file->host_path, job->request->watch.cancel_fd, error)
                        : send_bytes(&sending, file->bytes, file->size, error));
    TRY(files_end_write(channel, error));
    TRY(files_fail(sending.profile, "write", file->name, files_await(channel, error), error));
    buffer_append(&job->sent, &(sandpool_file){file->name, sending.size, digest_finish(&sending.hash), NULL},
                  sizeof(sandpool_file));
    return job->sent.failed ? fail_memory(error) : 0;
}

int job_send_files(struct job *job, void *unused, sandpool_error **error)
{
    (void)unused;
    buffer_truncate(&job->sent, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&job->request->files, struct given_file); i++)
        TRY(send_file(job, &BUFFER_ITEMS(&job->request->files, struct given_file)[i], error));
    return 0;
}
