#include "base/calendar.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#define YEAR_0_BEGINS INT64_C(-62167219200000)
#define YEAR_9999_ENDS INT64_C(253402300799999)

bool parse_time_as(const char *format, const char *text, int64_t *milliseconds)
{
    struct tm parts = {0};
    int fraction = 0;
    const char *rest = strptime(text, format, &parts);
    if (rest && *rest == '.' && isdigit((unsigned char)rest[1]))
        for (int worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            fraction += (*rest - '0') * worth;
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return false;
    long offset = parts.tm_gmtoff; /* which timegm clears */
    *milliseconds = (timegm(&parts) - offset) * 1000 + fraction;
    return true;
}

bool parse_time(const char *text, int64_t *milliseconds)
{
    return parse_time_as("%Y-%m-%dT%H:%M:%S", text, milliseconds);
}

/* Not strftime, whose %Y does not pad an early year. */
static struct timestamp compose(time_t seconds, int digits, int fraction)
{
    struct tm parts = {0};
    struct timestamp stamp = {""};
    gmtime_r(&seconds, &parts);
    int length = snprintf(stamp.text, sizeof stamp.text, "%04ld-%02d-%02dT%02d:%02d:%02d.%0*dZ", parts.tm_year + 1900L,
                          parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, digits, fraction);
    return length < (int)sizeof stamp.text ? stamp : (struct timestamp){""};
}

struct timestamp timestamp_ms(int64_t milliseconds)
{
    milliseconds = MIN(MAX(milliseconds, YEAR_0_BEGINS), YEAR_9999_ENDS);
    int fraction = (int)(milliseconds % 1000 + 1000) % 1000;
    return compose((milliseconds - fraction) / 1000, 3, fraction);
}

struct timestamp timestamp_us(int64_t seconds, int32_t microseconds)
{
    return compose(seconds, 6, microseconds);
}
