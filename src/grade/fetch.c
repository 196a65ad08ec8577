#include "grade/fetch.h"

#include "base/files.h"
#include "base/units.h"
#include "sandbox/files.h"

/* Gives 1 if it is there. */
static int fetch_file(const struct access *access, const char *path, size_t room, struct buffer *bytes,
                      sandpool_error **error)
{
    AUTO(channel_close_p) struct channel *channel = NULL;
    sandpool_entry entry;
    if (!path_stays_inside(path + (*path == '/')))
        return 0;
    TRY(files_begin_read(access, path, 0, room + 1, &channel, error));
    int failure = files_await_read(channel, &entry, error);
    if (failure)
        return failure < 0 ? failure : 0;
    for (struct frame frame;;) {
        TRY(channel_receive(channel, &frame, error));
        if ((int)frame.type != CHANNEL_DATA)
            return (failure = channel_read_finish(channel, frame, NULL, error)) < 0 ? failure : failure == 0;
        if (frame.size > room - bytes->size)
            return fail(error, SANDPOOL_E_LIMIT, "the files to fetch are larger than %s together, which is the limit",
                        show_size(SANDPOOL_MAX_KEPT_BYTES).text);
        buffer_append(bytes, frame.bytes, frame.size);
    }
}

int fetch_files(struct sandbox *sandbox, struct texts paths, sandpool_report *report, sandpool_error **error)
{
    AUTO(access_free) struct access access = sandbox_access(sandbox);
    size_t room = SANDPOOL_MAX_KEPT_BYTES;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO(buffer_free) struct buffer bytes = {0};
        int is_there =
            fetch_file(&access, path_inside(paths.items[i], sandbox->profile->workspace), room, &bytes, error);
        TRY(is_there);
        if (!is_there)
            continue;
        const struct fetched_file file = {arena_text(&report->arena, paths.items[i]), bytes};
        if (!file.path || bytes.failed || !buffer_reserve(&report->files, sizeof file))
            return fail_memory(error);
        buffer_append(&report->files, &file, sizeof file);
        room -= bytes.size;
        bytes = (struct buffer){0};
    }
    return 0;
}
