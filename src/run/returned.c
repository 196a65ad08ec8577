#include "run/returned.h"

#include "base/files.h"
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

struct intake {
    const sandpool_request *request;
    sandpool_result *result;
    int folder;
    uint64_t room_to_keep;
    sandpool_error *unsaved; /* why the first such file was */

    /* The file that is arriving. */
    sandpool_file file;
    crypto_hash_sha256_state hash;
    int parent;
    int fd;
    char temporary[48];
};

int returned_open_folder(const sandpool_request *request, int *folder, sandpool_error **error)
{
    if (!request->output_folder)
        return 0;
    errno = -make_folders(request->output_folder, 0777);
    AUTO(close_p) int fd = errno ? -1 : open(request->output_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || faccessat(fd, ".", W_OK, 0) < 0)
        return fail_errno(error, "cannot use %s as the output folder", request->output_folder);
    *folder = TAKE_FD(fd);
    return 0;
}

static void drop_temporary(struct intake *intake)
{
    if (intake->fd >= 0)
        unlinkat(intake->parent, intake->temporary, 0);
    close_p(&intake->fd);
    close_p(&intake->parent);
}

static void give_up_saving(struct intake *intake, int failure)
{
    if (!intake->unsaved)
        error_set(&intake->unsaved, SANDPOOL_E_SYSTEM, "cannot save %s in %s: %s", intake->file.path,
                  intake->request->output_folder,
                  failure == ENOTDIR
                      ? "a link or a file is in the place of its folder; remove that, or choose another folder"
                      : strerror(failure));
    drop_temporary(intake);
}

/* A new file, renamed when it is whole: an old one of that name is never half replaced, and a link is never followed.
 */
static void begin_saving(struct intake *intake)
{
    snprintf(intake->temporary, sizeof intake->temporary, ".sandpool-%s", intake->result->id.text);
    intake->parent = open_parent(intake->folder, intake->file.path, true);
    if (intake->parent < 0)
        give_up_saving(intake, -intake->parent);
    else if ((intake->fd = openat(intake->parent, intake->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) <
             0)
        give_up_saving(intake, errno);
}

static int begin_file(void *context, const char *path, uint64_t size, sandpool_error **error)
{
    struct intake *intake = context;
    intake->file = (sandpool_file){.path = arena_text(&intake->result->arena, path)};
    if (!intake->file.path)
        return fail_memory(error);
    if (intake->request->keep_files && size <= intake->room_to_keep) {
        intake->room_to_keep -= size;
        if (!(intake->file.bytes = arena_alloc(&intake->result->arena, size)))
            return fail_memory(error);
    }
    crypto_hash_sha256_init(&intake->hash);
    if (intake->folder >= 0)
        begin_saving(intake);
    return 0;
}

static int write_file(void *context, const char *bytes, size_t size, sandpool_error **error)
{
    (void)error;
    struct intake *intake = context;
    crypto_hash_sha256_update(&intake->hash, (const uint8_t *)bytes, size);
    if (intake->file.bytes)
        memcpy(intake->file.bytes + intake->file.size, bytes, size);
    intake->file.size += size;
    int written = intake->fd < 0 ? 0 : write_all(intake->fd, bytes, size);
    if (written < 0)
        give_up_saving(intake, -written);
    return 0;
}

static int end_file(void *context, sandpool_error **error)
{
    struct intake *intake = context;
    if (intake->fd >= 0 &&
        renameat(intake->parent, intake->temporary, intake->parent, path_leaf(intake->file.path)) < 0)
        give_up_saving(intake, errno);
    close_p(&intake->fd);
    close_p(&intake->parent);
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_final(&intake->hash, digest);
    sodium_bin2hex(intake->file.sha256, sizeof intake->file.sha256, digest, sizeof digest);
    buffer_append(&intake->result->files, &intake->file, sizeof intake->file);
    return intake->result->files.failed ? fail_memory(error) : 0;
}

static void intake_free(struct intake *intake)
{
    drop_temporary(intake);
    sandpool_error_free(intake->unsaved);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const sandpool_file *)left)->path, ((const sandpool_file *)right)->path);
}

int returned_collect(struct sandbox *sandbox, const sandpool_request *request, int folder, sandpool_result *result,
                     sandpool_error **error)
{
    AUTO(intake_free) struct intake intake = {request, result, folder, SANDPOOL_MAX_KEPT_BYTES, .parent = -1, .fd = -1};
    const struct file_receiver receiver = {begin_file, write_file, end_file, &intake};
    int collected = sandbox_collect(sandbox, &receiver, request->watch.cancel_fd, &result->files_omitted, error);
    if (result->files.size > 0)
        qsort(result->files.data, BUFFER_COUNT(&result->files, sandpool_file), sizeof(sandpool_file), by_path);
    TRY(collected);
    if (intake.unsaved)
        return fail_with(error, &intake.unsaved);
    if (result->files_omitted > 0)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%" PRIu64 " of the run's files or folders were not returned: the limits are %d files, %s in all, "
                    "%d folders deep and %d bytes of path; write fewer, or pack them in one archive",
                    result->files_omitted, SANDPOOL_MAX_FILES, show_size(sandbox->profile->limits.workspace).text,
                    FILES_MAX_DEPTH, FILES_MAX_PATH);
    return 0;
}
