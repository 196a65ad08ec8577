#include "session/watchers.h"

#include "base/text.h"
#include "session/files.h"
#include "session/find.h"
#include "session/streams.h"

enum { MOST_AT_ONCE = 10000 };

/* A task of the session's pump, which ends it with the session. */
struct watcher {
    struct task task;
    struct watcher *next;
    struct session *session;
    sandpool_channel *stream; /* holds the session */
    struct id id;
    /* Under the table's lock. Whoever is the last of the task and a poll frees it. */
    bool is_polled, is_removed, has_ended;
    char note[];
};

static void watcher_free(struct watcher *watcher)
{
    sandpool_channel_close(watcher->stream);
    free(watcher);
}

static bool tend(struct task *task, const struct pollfd *polls)
{
    (void)polls;
    struct watcher *watcher = (struct watcher *)task;
    HOLD(&watcher->session->table->lock);
    return !watcher->is_removed;
}

static bool unlist_is_last(struct watcher *watcher)
{
    HOLD(&watcher->session->table->lock);
    struct watcher **link = &watcher->session->watchers;
    while (*link != watcher)
        link = &(*link)->next;
    *link = watcher->next;
    watcher->has_ended = true;
    return !watcher->is_polled;
}

static void end(struct task *task)
{
    if (unlist_is_last((struct watcher *)task))
        watcher_free((struct watcher *)task);
}

static int enlist(struct watcher *watcher, sandpool_error **error)
{
    struct session *session = watcher->session;
    HOLD(&session->table->lock);
    TRY(session_pump_locked(session, &watcher->task, error));
    watcher->next = session->watchers;
    session->watchers = watcher;
    return 0;
}

int watcher_create(const struct caller *caller, const char *path, bool recursive, const char *note, struct id *id,
                   sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(session_find(caller, &session, error));
    struct watcher *watcher = malloc(sizeof *watcher + strlen(note) + 1);
    if (!watcher)
        return fail_memory(error);
    *watcher = (struct watcher){{NULL, tend, .end = end}, .session = session, .id = *id = id_random()};
    memcpy(watcher->note, note, strlen(note) + 1);
    int result = session_watch(caller, path, recursive, &watcher->stream, error);
    if (result < 0 || (result = enlist(watcher, error)) < 0)
        watcher_free(watcher);
    return result;
}

static int find(struct session *session, const char *id, struct watcher **found, sandpool_error **error)
{
    for (*found = session->watchers; *found; *found = (*found)->next)
        if (!(*found)->is_removed && text_equal((*found)->id.text, id))
            return 0;
    return fail_named(error, SANDPOOL_E_NOT_FOUND, "watcher_not_found", "there is no watcher '%.64s'", id);
}

/* Leaves `watcher` NULL while another poll has it. */
static int begin_poll(struct session *session, const char *id, struct watcher **watcher, sandpool_error **error)
{
    struct watcher *found = NULL;
    HOLD(&session->table->lock);
    TRY(find(session, id, &found, error));
    *watcher = found->is_polled ? NULL : found;
    found->is_polled = true;
    return 0;
}

static void end_poll(struct watcher *watcher)
{
    if (!watcher)
        return;
    pthread_mutex_lock(&watcher->session->table->lock);
    watcher->is_polled = false;
    bool is_last = watcher->has_ended;
    pthread_mutex_unlock(&watcher->session->table->lock);
    if (is_last)
        watcher_free(watcher);
}

DEFINE_RELEASE(struct watcher, end_poll)

static void ignore_entry(void *context, const sandpool_entry *entry)
{
    (void)context, (void)entry;
}

int watcher_poll(const struct caller *caller, const char *id, watcher_fn *tell, void *context, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(end_poll_p) struct watcher *watcher = NULL;
    TRY(session_find(caller, &session, error));
    TRY(begin_poll(session, id, &watcher, error));
    for (size_t count = 0, told = 1; watcher && told > 0 && count < MOST_AT_ONCE; count += told) {
        /* By the time of its answer, what the warden has to say of earlier changes has come. */
        TRY(session_stat(caller, "", ignore_entry, NULL, error));
        for (told = 0; count + told < MOST_AT_ONCE; told++) {
            const sandpool_event *event = NULL;
            TRY(stream_take(watcher->stream, &event, error));
            if (event->kind != SANDPOOL_EVENT_CHANGE)
                break;
            TRY(tell(context, watcher->note, event, error));
        }
    }
    return 0;
}

int watcher_remove(const struct caller *caller, const char *id, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    struct watcher *watcher = NULL;
    TRY(session_find(caller, &session, error));
    HOLD(&session->table->lock);
    TRY(find(session, id, &watcher, error));
    watcher->is_removed = true;
    return 0;
}
