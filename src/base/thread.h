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
