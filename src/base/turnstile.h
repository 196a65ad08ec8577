/* Lets a few threads do something at once, while the others wait. Waiting ends when it stops paying: once no turn has
 * succeeded for `patience_ms`, each waiter goes ahead, so that work that hangs is not sat out one turn after another.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct turnstile {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    unsigned most, taken;
    int64_t patience_ms;
    int64_t patient_until; /* counted from the last success */
};

void turnstile_init(struct turnstile *turnstile, unsigned most, int64_t patience_ms);
void turnstile_free(struct turnstile *turnstile);

/* Begins a turn, which turnstile_leave must end. */
void turnstile_enter(struct turnstile *turnstile);
void turnstile_leave(struct turnstile *turnstile, bool has_succeeded);
