#include "http/loop.h"

#include "base/thread.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Idle threads: so many always stay, and more than so many never do. */
enum { LEAST_IDLE = 2, MOST_IDLE = 12, LINGER_MS = 1000 };

static void *serve(void *context);

static bool add_thread(struct loop *loop)
{
    bool has_started = loop->threads < loop->most_threads && thread_start(serve, loop, &(pthread_t){0});
    loop->threads += has_started;
    loop->idle += has_started;
    return has_started;
}

static struct errand *take_woken(struct loop *loop)
{
    HOLD(&loop->wake_lock);
    struct errand *errand = loop->woken;
    if (errand) {
        loop->woken = errand->next;
        errand->is_queued = false;
    }
    return errand;
}

void loop_wake(struct loop *loop, struct errand *errand)
{
    HOLD(&loop->wake_lock);
    if (!errand || !loop->woken)
        eventfd_write(loop->kick, 1);
    if (errand && !errand->is_queued) {
        errand->is_queued = true;
        errand->next = loop->woken;
        loop->woken = errand;
    }
}

void loop_cancel_wake(struct loop *loop, struct errand *errand)
{
    HOLD(&loop->wake_lock);
    struct errand **link = &loop->woken;
    while (errand->is_queued && *link != errand)
        link = &(*link)->next;
    if (errand->is_queued)
        *link = errand->next;
    errand->is_queued = false;
}

void loop_submit(struct loop *loop, struct errand *job)
{
    job->next = NULL;
    *loop->jobs_end = job;
    loop->jobs_end = &job->next;
}

bool loop_watch(struct loop *loop, int socket, struct errand *errand)
{
    struct epoll_event event = {EPOLLRDHUP | EPOLLONESHOT, {.ptr = errand}};
    return epoll_ctl(loop->hang_ups, EPOLL_CTL_ADD, socket, &event) == 0;
}

void loop_unwatch(struct loop *loop, int socket)
{
    epoll_ctl(loop->hang_ups, EPOLL_CTL_DEL, socket, NULL);
}

static void note_hang_ups(struct loop *loop)
{
    for (struct epoll_event event; epoll_wait(loop->hang_ups, &event, 1, 0) == 1;)
        ((struct errand *)event.data.ptr)->run(event.data.ptr);
}

/* Gives whether there is more to do at once. */
static bool step(struct loop *loop)
{
    MHD_UNSIGNED_LONG_LONG timeout = 1;
    for (struct errand *errand = NULL; (errand = take_woken(loop));)
        errand->run(errand);
    MHD_run(loop->daemon);
    return MHD_get_timeout(loop->daemon, &timeout) == MHD_YES && timeout == 0;
}

void loop_advance(struct loop *loop)
{
    /* An answer takes one step to be sent, and one more for its connection to be found empty. */
    bool has_more = step(loop);
    has_more = has_more && step(loop);
    if (has_more || loop->jobs)
        eventfd_write(loop->kick, 1);
}

/* The last thread that is free goes on with the loop, and the job waits. */
static struct errand *take_job(struct loop *loop)
{
    struct errand *job = loop->jobs;
    if (!job || (loop->idle == 0 && !add_thread(loop)))
        return NULL;
    if (!(loop->jobs = job->next))
        loop->jobs_end = &loop->jobs;
    return job;
}

/* Lets go of the lock meanwhile. Gives false if nothing happened. */
static bool wait_for_events(struct loop *loop, int timeout_ms)
{
    struct epoll_event events[3];
    loop->idle++;
    pthread_mutex_unlock(&loop->lock);
    int count = epoll_wait(loop->events, events, COUNT(events), timeout_ms);
    pthread_mutex_lock(&loop->lock);
    loop->idle--;
    for (int i = 0; i < count; i++)
        if (events[i].data.fd == loop->hang_ups)
            note_hang_ups(loop);
    return count != 0;
}

/* Each joins the one that ended before it. A thread that was still on its way out would race with the TLS library's
 * clean-up at exit. */
static void leave(struct loop *loop)
{
    pthread_t before = loop->last_ended;
    bool has_before = loop->has_last_ended;
    loop->last_ended = pthread_self();
    loop->has_last_ended = true;
    loop->threads--;
    if (loop->is_stopping)
        eventfd_write(loop->kick, 1);
    pthread_cond_signal(&loop->thread_ended);
    pthread_mutex_unlock(&loop->lock);
    if (has_before)
        pthread_join(before, NULL);
}

static void *serve(void *context)
{
    struct loop *loop = context;
    pthread_mutex_lock(&loop->lock);
    loop->idle--;
    for (bool may_have_more = true; !loop->is_stopping;) {
        bool has_more = may_have_more && step(loop);
        struct errand *job = take_job(loop);
        may_have_more = !job;
        if (job) {
            if (has_more || loop->jobs)
                eventfd_write(loop->kick, 1);
            pthread_mutex_unlock(&loop->lock);
            job->run(job);
            pthread_mutex_lock(&loop->lock);
        } else if (has_more) {
            wait_for_events(loop, 0);
        } else if (loop->idle >= MOST_IDLE || (!wait_for_events(loop, LINGER_MS) && loop->idle >= LEAST_IDLE)) {
            break;
        }
    }
    leave(loop);
    return NULL;
}

/* On an edge, the kernel wakes only one of the threads. */
static bool wait_on(struct loop *loop, int fd)
{
    return fd >= 0 &&
           epoll_ctl(loop->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {.fd = fd}}) == 0;
}

int loop_start(struct loop *loop, struct MHD_Daemon *daemon, int64_t most_threads, sandpool_error **error)
{
    *loop = (struct loop){PTHREAD_MUTEX_INITIALIZER,
                          daemon,
                          epoll_create1(EPOLL_CLOEXEC),
                          eventfd(0, EFD_CLOEXEC),
                          epoll_create1(EPOLL_CLOEXEC),
                          .jobs_end = &loop->jobs,
                          .wake_lock = PTHREAD_MUTEX_INITIALIZER,
                          .most_threads = most_threads,
                          .thread_ended = PTHREAD_COND_INITIALIZER};
    HOLD(&loop->lock);
    if (!wait_on(loop, MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd) || !wait_on(loop, loop->kick) ||
        !wait_on(loop, loop->hang_ups) || !add_thread(loop))
        return fail_errno(error, "cannot start the HTTP server");
    return 0;
}

void loop_stop(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    loop->is_stopping = true;
    eventfd_write(loop->kick, 1);
    while (loop->threads > 0)
        pthread_cond_wait(&loop->thread_ended, &loop->lock);
    pthread_mutex_unlock(&loop->lock);
    if (loop->has_last_ended)
        pthread_join(loop->last_ended, NULL);
    close_p(&loop->events);
    close_p(&loop->kick);
    close_p(&loop->hang_ups);
}
