/* Threads of the library's own. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* It must be joined or detached. It takes no signals: those are for the program's own threads. */
static inline bool thread_start(void *(*run)(void *argument), void *argument, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* For threads that come and go: each joins the one that ended before it, and their owner joins the last. A detached
 * thread that was still on its way out would race with the TLS library's clean-up at exit. */
struct ended_thread {
    pthread_t thread;
    bool exists;
};

/* Under the owner's lock. Makes this thread the last, and gives the one for it to join. */
static inline struct ended_thread thread_note_end(struct ended_thread *last)
{
    struct ended_thread before = *last;
    *last = (struct ended_thread){pthread_self(), true};
    return before;
}

static inline void thread_join_ended(struct ended_thread ended)
{
    if (ended.exists)
        pthread_join(ended.thread, NULL);
}
