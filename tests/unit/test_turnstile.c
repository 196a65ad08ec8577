#include "base/clock.h"
#include "base/thread.h"
#include "base/turnstile.h"
#include "unit.h"

#include <poll.h>
#include <stdatomic.h>

enum { MOST = 3, THREADS = 12, ROUNDS = 10, A_DAY_MS = 86400000 };

struct crowd {
    struct turnstile turnstile;
    atomic_int inside;
    atomic_bool was_too_large;
};

static void *take_turns(void *context)
{
    struct crowd *crowd = context;
    for (int round = 0; round < ROUNDS; round++) {
        turnstile_enter(&crowd->turnstile);
        if (++crowd->inside > MOST)
            crowd->was_too_large = true;
        poll(NULL, 0, 1);
        crowd->inside--;
        turnstile_leave(&crowd->turnstile, true);
    }
    return NULL;
}

START_TEST(every_thread_gets_its_turns_and_few_at_once)
{
    struct crowd crowd = {0};
    pthread_t threads[THREADS];
    turnstile_init(&crowd.turnstile, MOST, A_DAY_MS);
    for (int i = 0; i < THREADS; i++)
        ck_assert(thread_start(take_turns, &crowd, &threads[i]));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(!crowd.was_too_large);
    turnstile_free(&crowd.turnstile);
}
END_TEST

START_TEST(a_turn_that_never_ends_is_waited_for_and_then_passed)
{
    struct turnstile turnstile;
    turnstile_init(&turnstile, 1, 20);
    turnstile_enter(&turnstile);
    int64_t earliest = clock_after_ms(20);
    turnstile_enter(&turnstile);
    ck_assert_int_ge(clock_now(), earliest);
    turnstile_free(&turnstile);
}
END_TEST

START_TEST(only_a_success_renews_the_patience)
{
    struct turnstile turnstile;
    turnstile_init(&turnstile, 1, A_DAY_MS);
    int64_t renewed = clock_after_ms(A_DAY_MS);
    turnstile_enter(&turnstile);
    turnstile_leave(&turnstile, _i);
    ck_assert_int_eq(turnstile.patient_until >= renewed, _i);
    turnstile_free(&turnstile);
}
END_TEST

void add_turnstile_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_a_success_renews_the_patience, 0, 2);
    tcase_add_test(tests, every_thread_gets_its_turns_and_few_at_once);
    tcase_add_test(tests, a_turn_that_never_ends_is_waited_for_and_then_passed);
}
