#include "base/cron.h"
#include "unit.h"

/* How many minutes of 2027 each matches. That year starts on a Friday, and has one Friday the 13th. */
static const struct {
    const char *text;
    int matches;
} schedules[] = {
    {"0 3 * * *", 365}, {"@HOURLY", 8760},        {"*/15 9-17 * * *", 365 * 36}, {" 0\t0 1 JAN,jul * ", 2},
    {"0 0 * * 7", 52},  {"0 0 * * fri-sun", 157}, {"0 0 13 * fri", 12 + 53 - 1}, {"5/20 0 31 * *", 21},
    {"0 0 29 2 *", 0},  {"0 0 1-31/10 1 *", 4},
};

START_TEST(a_schedule_matches_as_cron_would)
{
    struct cron cron;
    ck_assert_ptr_null(cron_parse(schedules[_i].text, &cron));
    int matches = 0;
    const time_t start = timegm(&(struct tm){.tm_year = 127, .tm_mday = 1});
    for (time_t minute = start; minute < start + 365 * 86400; minute += 60)
        matches += cron_matches(&cron, gmtime(&minute));
    ck_assert_int_eq(matches, schedules[_i].matches);
}

static const char *const mistakes[][2] = {
    {"", "five fields"},        {"0 3 * *", "five fields"},     {"0 0 3 * * *", "more than five"},
    {"60 * * * *", "minutes"},  {"* 24 * * *", "hours"},        {"* * 0 * *", "days"},
    {"* * * foo *", "months"},  {"* * * * monday", "weekdays"}, {"*/0 * * * *", "minutes"},
    {"5-1 * * * *", "minutes"}, {"1, * * * *", "minutes"},      {"0 0 30 2 *", "no month"},
};

START_TEST(a_bad_schedule_is_explained)
{
    const char *fault = cron_parse(mistakes[_i][0], &(struct cron){0});
    ck_assert_holds(fault ? fault : "", mistakes[_i][1]);
}

void add_cron_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_schedule_matches_as_cron_would, 0, COUNT(schedules));
    tcase_add_loop_test(tests, a_bad_schedule_is_explained, 0, COUNT(mistakes));
}
