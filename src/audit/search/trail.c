#include "audit/search/trail.h"

#include "audit/search/unpacked.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { FIRST_WINDOW = 64 << 10 };

struct trail trail_of(const char *const *paths, size_t count, const char *scratch)
{
    return (struct trail){paths, count, scratch, .fd = -1};
}

void trail_free(struct trail *trail)
{
    close_p(&trail->fd);
    buffer_free(&trail->window);
}

static int fail_expired(sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_GONE, "cursor_expired",
                      "the audit log no longer has the place that the cursor names; search again without it");
}

static int measure(struct trail *trail, sandpool_error **error)
{
    struct stat status;
    if (fstat(trail->fd, &status) < 0)
        return fail_errno(error, "cannot read %s", trail->paths[trail->index]);
    trail->size = (uint64_t)status.st_size;
    return 0;
}

static int load(struct trail *trail, uint64_t from, uint64_t size, sandpool_error **error)
{
    buffer_truncate(&trail->window, 0);
    trail->window_start = from;
    char *room = buffer_reserve(&trail->window, size);
    if (!room)
        return fail_memory(error);
    ssize_t got = pread(trail->fd, room, size, (off_t)from);
    if (got < 0)
        return fail_errno(error, "cannot read %s", trail->paths[trail->index]);
    buffer_commit(&trail->window, (size_t)got);
    /* A writer may take back a line that it could not finish. */
    trail->size = (uint64_t)got < size ? from + (uint64_t)got : trail->size;
    return 0;
}

/* Finds where the line starts that goes on at `end`. The window then holds all from there to `end`. */
static int find_start(struct trail *trail, uint64_t end, uint64_t *start, sandpool_error **error)
{
    for (uint64_t wanted = FIRST_WINDOW;; wanted *= 2) {
        end = MIN(end, trail->size);
        if (end >= trail->window_start && end <= trail->window_start + trail->window.size) {
            const char *bytes = buffer_text(&trail->window);
            const char *found = memrchr(bytes, '\n', end - trail->window_start);
            *start = found ? trail->window_start + (uint64_t)(found + 1 - bytes) : 0;
            if (found || trail->window_start == 0)
                return 0;
        }
        TRY(load(trail, end - MIN(end, wanted), MIN(end, wanted), error));
    }
}

/* Finds the line end at or after `start`, or else the file's end. The window then holds all from `start` to there. */
static int find_end(struct trail *trail, uint64_t start, uint64_t *end, sandpool_error **error)
{
    for (uint64_t wanted = FIRST_WINDOW; start < trail->size; wanted *= 2) {
        uint64_t window_end = trail->window_start + trail->window.size;
        if (start >= trail->window_start && start < window_end) {
            const char *from = trail->window.data + (start - trail->window_start);
            const char *found = memchr(from, '\n', window_end - start);
            *end = found ? start + (uint64_t)(found - from) : window_end;
            if (found || window_end >= trail->size)
                return 0;
        }
        TRY(load(trail, start, MIN(trail->size - start, wanted), error));
    }
    *end = start;
    return 0;
}

static int enter(struct trail *trail, size_t index, uint64_t mark, sandpool_error **error)
{
    uint64_t still = 0;
    close_p(&trail->fd);
    buffer_truncate(&trail->window, 0);
    trail->window_start = 0;
    trail->index = index;
    trail->place = (struct trail_place){mark, 0};
    TRY(trail->fd = unpacked_open(trail->paths[index], trail->scratch, error));
    TRY(unpacked_mark(trail->paths[index], &still, error));
    if (still != mark)
        return fail(error, SANDPOOL_E_BUSY, "the audit log is being rotated; try again");
    return measure(trail, error);
}

/* The nearest other file that way which has a line. */
static int find_neighbour(const struct trail *trail, enum trail_way way, size_t *index, uint64_t *mark,
                          sandpool_error **error)
{
    size_t step = way == TO_NEWER ? 1 : SIZE_MAX;
    size_t first = trail->fd >= 0 ? trail->index + step : way == TO_NEWER ? 0 : trail->count - 1;
    for (*index = first; *index < trail->count; *index += step) {
        TRY(unpacked_mark(trail->paths[*index], mark, error));
        if (*mark && *mark != trail->place.mark)
            return 1;
    }
    return 0;
}

static void leave(struct trail *trail)
{
    close_p(&trail->fd);
    trail->place = (struct trail_place){0};
}

int trail_go_to(struct trail *trail, struct trail_place place, sandpool_error **error)
{
    if (!place.mark) {
        leave(trail);
        return 0;
    }
    for (size_t i = trail->count; i-- > 0 && trail->place.mark != place.mark;) {
        uint64_t mark = 0;
        TRY(unpacked_mark(trail->paths[i], &mark, error));
        TRY(mark == place.mark ? enter(trail, i, mark, error) : 0);
    }
    char before = '\n';
    if (trail->place.mark != place.mark || place.offset > trail->size ||
        (place.offset > 0 && place.offset < trail->size && pread(trail->fd, &before, 1, (off_t)place.offset - 1) < 0) ||
        before != '\n')
        return fail_expired(error);
    trail->place = place;
    return 0;
}

int trail_go_to_end(struct trail *trail, sandpool_error **error)
{
    size_t index = 0;
    uint64_t mark = 0;
    leave(trail);
    int found = find_neighbour(trail, TO_OLDER, &index, &mark, error);
    if (found <= 0)
        return found;
    TRY(enter(trail, index, mark, error));
    return find_start(trail, trail->size, &trail->place.offset, error);
}

static struct trail_line line_at(const struct trail *trail, uint64_t start, uint64_t end)
{
    return (struct trail_line){buffer_text(&trail->window) + (start - trail->window_start), end - start};
}

static int step_to_older(struct trail *trail, struct trail_line *line, sandpool_error **error)
{
    while (trail->place.offset == 0) {
        size_t index = 0;
        uint64_t mark = 0;
        int found = trail->fd < 0 ? 0 : find_neighbour(trail, TO_OLDER, &index, &mark, error);
        if (found <= 0)
            return found;
        TRY(enter(trail, index, mark, error));
        TRY(find_start(trail, trail->size, &trail->place.offset, error));
    }
    uint64_t end = trail->place.offset - 1;
    TRY(find_start(trail, end, &trail->place.offset, error));
    if (end > trail->size)
        return fail_expired(error);
    *line = line_at(trail, trail->place.offset, end);
    return 1;
}

static int step_in_file(struct trail *trail, struct trail_line *line, sandpool_error **error)
{
    uint64_t end = 0;
    if (trail->fd < 0)
        return 0;
    TRY(find_end(trail, trail->place.offset, &end, error));
    if (end >= trail->size)
        return 0;
    *line = line_at(trail, trail->place.offset, end);
    trail->place.offset = end + 1;
    return 1;
}

static int step_to_newer(struct trail *trail, struct trail_line *line, sandpool_error **error)
{
    for (;;) {
        size_t index = 0;
        uint64_t mark = 0;
        int found = step_in_file(trail, line, error);
        if (found != 0 || (found = find_neighbour(trail, TO_NEWER, &index, &mark, error)) <= 0)
            return found;
        /* Only now that a later file has a record is this one known to get no more. */
        TRY(trail->fd < 0 ? 0 : measure(trail, error));
        if ((found = step_in_file(trail, line, error)) != 0)
            return found;
        TRY(enter(trail, index, mark, error));
    }
}

int trail_step(struct trail *trail, enum trail_way way, struct trail_line *line, sandpool_error **error)
{
    return (way == TO_NEWER ? step_to_newer : step_to_older)(trail, line, error);
}
