#include "sandbox/pump.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/thread.h"

#include <sys/eventfd.h>

enum { TICK_MS = 1000, OWN_POLLS = 2 };

struct pump {
    struct multiplexer *multiplexer;
    pthread_t thread;
    int wake;
    atomic_bool is_stopping, is_woken;
    pthread_mutex_t lock;
    struct task *added; /* under the lock */
    struct task *tasks; /* the thread's own */
};

static _Thread_local const struct pump *own_pump;

static void wake_task(void *context)
{
    struct task *task = context;
    struct pump *pump = task->pump;
    task->is_woken = true;
    if (!atomic_exchange(&pump->is_woken, true) && pump != own_pump)
        eventfd_write(pump->wake, 1);
}

struct waker task_waker(struct task *task)
{
    return (struct waker){wake_task, task};
}

void pump_add(struct pump *pump, struct task *task)
{
    HOLD(&pump->lock);
    task->pump = pump;
    task->next = pump->added;
    pump->added = task;
    wake_task(task);
}

static void adopt_tasks(struct pump *pump)
{
    HOLD(&pump->lock);
    for (struct task *task = NULL; (task = pump->added);) {
        pump->added = task->next;
        task->next = pump->tasks;
        pump->tasks = task;
    }
}

static void prepare_tasks(struct pump *pump, struct buffer *polls)
{
    for (struct task *task = pump->tasks; task; task = task->next) {
        task->first_poll = BUFFER_COUNT(polls, struct pollfd);
        if (task->prepare)
            task->prepare(task, polls);
        task->poll_count = BUFFER_COUNT(polls, struct pollfd) - task->first_poll;
    }
}

static void tend_tasks(struct pump *pump, const struct pollfd *polls, bool is_tick)
{
    for (struct task **link = &pump->tasks, *task = NULL; (task = *link);) {
        bool is_due = atomic_exchange(&task->is_woken, false) || is_tick;
        for (size_t i = 0; i < task->poll_count && !is_due; i++)
            is_due = polls[task->first_poll + i].revents;
        if (!is_due || task->tend(task, polls + task->first_poll)) {
            link = &task->next;
        } else {
            *link = task->next;
            task->end(task);
        }
    }
}

static void *run(void *context)
{
    struct pump *pump = context;
    AUTO(buffer_free) struct buffer polls = {0};
    struct pollfd link = {.fd = -1};
    bool has_moved = true;
    own_pump = pump;
    for (int64_t tick = 0; !pump->is_stopping;) {
        bool is_woken = atomic_exchange(&pump->is_woken, false);
        adopt_tasks(pump);
        buffer_truncate(&polls, 0);
        buffer_append(&polls, (struct pollfd[]){{pump->wake, POLLIN, 0}, link}, OWN_POLLS * sizeof link);
        prepare_tasks(pump, &polls);
        if (polls.failed) {
            multiplexer_break(pump->multiplexer, STREAM_OUT_OF_MEMORY);
            break;
        }
        struct pollfd *all = BUFFER_ITEMS(&polls, struct pollfd);
        poll(all, BUFFER_COUNT(&polls, struct pollfd), has_moved || is_woken ? 0 : clock_ms_until(tick));
        if (all[0].revents)
            eventfd_read(pump->wake, &(eventfd_t){0});
        has_moved = multiplexer_pump(pump->multiplexer, &link);
        bool is_tick = clock_now() >= tick;
        tick = is_tick ? clock_after_ms(TICK_MS) : tick;
        tend_tasks(pump, all, is_tick);
    }
    return NULL;
}

int pump_start(struct multiplexer *multiplexer, struct pump **pump, sandpool_error **error)
{
    AUTO(close_p) int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0)
        return fail_errno(error, "cannot serve a session's streams");
    AUTO(free_p) struct pump *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct pump){multiplexer, .wake = wake, .lock = PTHREAD_MUTEX_INITIALIZER};
    multiplexer_begin_pumping(multiplexer, wake);
    if (!thread_start(run, made, &made->thread)) {
        multiplexer_end_pumping(multiplexer);
        errno = EAGAIN;
        return fail_errno(error, "cannot serve a session's streams");
    }
    (void)TAKE_FD(wake);
    *pump = TAKE(made);
    return 0;
}

void pump_stop(struct pump *pump)
{
    if (!pump)
        return;
    pump->is_stopping = true;
    eventfd_write(pump->wake, 1);
    pthread_join(pump->thread, NULL);
    multiplexer_end_pumping(pump->multiplexer);
    adopt_tasks(pump);
    for (struct task *task = NULL; (task = pump->tasks);) {
        pump->tasks = task->next;
        task->end(task);
    }
    close_p(&pump->wake);
    free(pump);
}
