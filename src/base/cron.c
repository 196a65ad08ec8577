#include "base/cron.h"

#include "base/cleanup.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t"

enum { MINUTE, HOUR, DAY, MONTH, WEEKDAY, FIELDS };

static const struct range {
    int first, last;
    const char *names; /* three letters each */
    const char *complaint;
} ranges[FIELDS] = {
    {0, 59, "", "the first field must hold minutes from 0 to 59"},
    {0, 23, "", "the second field must hold hours from 0 to 23"},
    {1, 31, "", "the third field must hold days from 1 to 31"},
    {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec", "the fourth field must hold months from 1 to 12, or jan to dec"},
    {0, 7, "sunmontuewedthufrisat", "the fifth field must hold weekdays from 0 to 7, or sun to sat"},
};

/* Gives -1 for neither a number nor a name. */
static int read_value(const char **text, const struct range *range)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 1 || digits == 2) {
        *text += digits;
        return (int)strtol(*text - digits, NULL, 10);
    }
    for (size_t at = 0; range->names[at]; at += 3) {
        if (strncasecmp(*text, range->names + at, 3) == 0) {
            *text += 3;
            return range->first + (int)at / 3;
        }
    }
    return -1;
}

static bool skip(const char **text, char mark)
{
    bool there = **text == mark;
    *text += there;
    return there;
}

static bool read_item(const char **text, const struct range *range, uint64_t *bits)
{
    bool all = skip(text, '*');
    int first = all ? range->first : read_value(text, range);
    bool spans = !all && skip(text, '-');
    int last = spans ? read_value(text, range) : all || **text == '/' ? range->last : first;
    int step = skip(text, '/') ? read_value(text, &ranges[MINUTE]) : 1;
    if (range == &ranges[WEEKDAY] && last == 0 && first > 0)
        last = 7;
    if (first < 0 || first < range->first || last > range->last || first > last || step < 1 || step > range->last + 1)
        return false;
    for (int value = first; value <= last; value += step)
        *bits |= UINT64_C(1) << value;
    return true;
}

static bool ever_matches(const struct cron *cron)
{
    static const int lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if ((cron->fields[MONTH] >> month & 1) && (cron->fields[DAY] & ((UINT64_C(2) << lengths[month - 1]) - 1)))
            return true;
    return cron->either_day;
}

const char *cron_parse(const char *text, struct cron *cron)
{
    static const char *const shorthands[][2] = {
        {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
        {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
    };
    for (size_t i = 0; i < COUNT(shorthands); i++)
        if (strcasecmp(text, shorthands[i][0]) == 0)
            text = shorthands[i][1];
    struct cron read = {.either_day = true};
    for (int field = 0; field < FIELDS; field++) {
        text += strspn(text, BLANKS);
        if (!*text)
            return "it needs five fields: minute, hour, day, month and weekday";
        read.either_day &= !((field == DAY || field == WEEKDAY) && *text == '*');
        do {
            if (!read_item(&text, &ranges[field], &read.fields[field]))
                return ranges[field].complaint;
        } while (skip(&text, ','));
        if (*text && !strchr(BLANKS, *text))
            return ranges[field].complaint;
    }
    if (text[strspn(text, BLANKS)])
        return "it has more than five fields: minute, hour, day, month and weekday";
    if (!ever_matches(&read))
        return "no month has that day";
    read.fields[WEEKDAY] |= read.fields[WEEKDAY] >> 7;
    *cron = read;
    return NULL;
}

bool cron_matches(const struct cron *cron, const struct tm *time)
{
    bool day = cron->fields[DAY] >> time->tm_mday & 1;
    bool weekday = cron->fields[WEEKDAY] >> time->tm_wday & 1;
    return (cron->fields[MINUTE] >> time->tm_min & 1) && (cron->fields[HOUR] >> time->tm_hour & 1) &&
           (cron->fields[MONTH] >> (time->tm_mon + 1) & 1) && (cron->either_day ? day || weekday : day && weekday);
}
