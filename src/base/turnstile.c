#include "base/turnstile.h"

#include "base/clock.h"
#include "base/lock.h"

#include <sys/param.h>

void turnstile_init(struct turnstile *turnstile, unsigned most, int64_t patience_ms)
{
    *turnstile = (struct turnstile){.lock = PTHREAD_MUTEX_INITIALIZER, .most = most, .patience_ms = patience_ms};
    condition_init(&turnstile->ended);
}

void turnstile_free(struct turnstile *turnstile)
{
    pthread_cond_destroy(&turnstile->ended);
}

void turnstile_enter(struct turnstile *turnstile)
{
    HOLD(&turnstile->lock);
    for (int64_t deadline = clock_after_ms(turnstile->patience_ms);
         turnstile->taken >= turnstile->most && clock_now() < deadline;
         deadline = MAX(deadline, turnstile->patient_until))
        condition_wait(&turnstile->ended, &turnstile->lock, deadline);
    turnstile->taken++;
}

void turnstile_leave(struct turnstile *turnstile, bool has_succeeded)
{
    HOLD(&turnstile->lock);
    turnstile->taken--;
    if (has_succeeded)
        turnstile->patient_until = clock_after_ms(turnstile->patience_ms);
    pthread_cond_signal(&turnstile->ended);
}
