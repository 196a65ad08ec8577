#include "base/calendar.h"
#include "base/units.h"
#include "unit.h"

enum { REFUSED = -1 };

static const struct {
    bool (*parse)(const char *, int64_t *);
    const char *text;
    int64_t value;
} quantities[] = {
    {parse_size, "512m", 512 << 20},
    {parse_size, "512MiB", 512 << 20},
    {parse_size, "512 MB", 512 << 20},
    {parse_size, "512Mi", 512 << 20},
    {parse_size, "1.5G", 1536 << 20},
    {parse_size, "4096", 4096},
    {parse_size, "1.5", REFUSED},
    {parse_size, "1,5g", REFUSED},
    {parse_size, "-1m", REFUSED},
    {parse_size, "m", REFUSED},
    {parse_size, "", REFUSED},
    {parse_size, "999999999999999999t", REFUSED},
    {parse_duration, "30", 30000},
    {parse_duration, "30S", 30000},
    {parse_duration, ".5", 500},
    {parse_duration, "500ms", 500},
    {parse_duration, "2 minutes", 120000},
    {parse_duration, "1h 30m", 5400000},
    {parse_duration, "1h30", REFUSED},
    {parse_duration, "1 000", REFUSED},
    {parse_duration, "1:30", REFUSED},
    {parse_duration, "1e3", REFUSED},
    {parse_cpus, "0.5", 500},
    {parse_cpus, "250m", 250},
    {parse_count, "64", 64},
    {parse_count, "6.4", REFUSED},
    {parse_time, "1970-01-02T00:00:01", 86401000},
    {parse_time, "1970-01-02T00:00:01.5Z", 86401500},
    {parse_time, "1970-01-02T01:30:01.123456789+01:30", 86401123},
    {parse_time, "1970-01-01T19:00:01-0500", 86401000},
    {parse_time, "1970-01-02T00:00:01.Z", REFUSED},
    {parse_time, "1970-01-02T00:00:01Zulu", REFUSED},
    {parse_time, "1970-01-02", REFUSED},
};

START_TEST(quantities_read_as_people_mean_them)
{
    int64_t value = REFUSED;
    ck_assert_int_eq(quantities[_i].parse(quantities[_i].text, &value), quantities[_i].value != REFUSED);
    ck_assert_int_eq(value, quantities[_i].value);
}

START_TEST(what_is_shown_reads_back)
{
    for (uint64_t round = 0, seed = 3; round < 2000; round++) {
        int64_t value = (int64_t)random_below(&seed, 5000) * (round % 2 ? 1000 : 1) << random_below(&seed, 22);
        int64_t size = -1;
        int64_t duration = -1;
        int64_t cpus = -1;
        parse_size(show_size(value).text, &size);
        parse_duration(show_duration(value).text, &duration);
        parse_cpus(show_cpus(value).text, &cpus);
        ck_assert(size == value && duration == value && cpus == value);
    }
}

START_TEST(times_read_back_and_sort_as_text)
{
    const int64_t year_one = -62135596800000;
    for (uint64_t round = 0, seed = 4; round < 2000; round++) {
        int64_t time = year_one + (int64_t)random_below(&seed, 1 << 30) * 200003;
        int64_t read = 0;
        ck_assert(parse_time(timestamp_ms(time).text, &read) && read == time);
        ck_assert_str_lt(timestamp_ms(time).text, timestamp_ms(time + (INT64_C(1) << round % 46)).text);
    }
    ck_assert_str_eq(timestamp_ms(INT64_MIN).text, "0000-01-01T00:00:00.000Z");
    ck_assert_str_eq(timestamp_ms(INT64_MAX).text, "9999-12-31T23:59:59.999Z");
}

void add_units_tests(TCase *tests)
{
    tcase_add_loop_test(tests, quantities_read_as_people_mean_them, 0, COUNT(quantities));
    tcase_add_test(tests, what_is_shown_reads_back);
    tcase_add_test(tests, times_read_back_and_sort_as_text);
}
