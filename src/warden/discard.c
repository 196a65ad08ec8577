#include "warden/discard.h"

#include "base/cleanup.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/stat.h>

/* Past this many the oldest is closed, so that blocks cannot use up the warden's descriptors. */
enum { MOST_PIPES = 256 };

static int events = -1;
static int pipes[MOST_PIPES];
static size_t next_slot;

int discard_open(void)
{
    for (size_t i = 0; i < MOST_PIPES; i++)
        pipes[i] = -1;
    return (events = epoll_create1(EPOLL_CLOEXEC)) < 0 ? -errno : 0;
}

int discard_fd(void)
{
    return events;
}

/* A fork may hold a copy for a moment, and epoll would go on reporting that. */
static void empty_slot(size_t slot)
{
    if (pipes[slot] >= 0)
        epoll_ctl(events, EPOLL_CTL_DEL, pipes[slot], NULL);
    close_p(&pipes[slot]);
}

void discard_tend(void)
{
    struct epoll_event ready[16];
    int count = epoll_wait(events, ready, COUNT(ready), 0);
    for (int i = 0; i < count; i++) {
        char dropped[16 << 10];
        if (read(pipes[ready[i].data.u32], dropped, sizeof dropped) == 0)
            empty_slot(ready[i].data.u32);
    }
}

void discard_pipe(int pipe)
{
    size_t slot = next_slot;
    for (size_t tried = 0; tried < MOST_PIPES && pipes[slot] >= 0; tried++)
        slot = (slot + 1) % MOST_PIPES;
    next_slot = (slot + 1) % MOST_PIPES;
    empty_slot(slot);
    pipes[slot] = pipe;
    if (epoll_ctl(events, EPOLL_CTL_ADD, pipe, &(struct epoll_event){EPOLLIN, {.u32 = (uint32_t)slot}}) < 0)
        close_p(&pipes[slot]);
}

void discard_stop(int pipe)
{
    struct stat wanted;
    struct stat each;
    for (size_t slot = 0; slot < MOST_PIPES; slot++)
        if (pipes[slot] >= 0 && fstat(pipe, &wanted) == 0 && fstat(pipes[slot], &each) == 0 &&
            each.st_ino == wanted.st_ino)
            empty_slot(slot);
}
