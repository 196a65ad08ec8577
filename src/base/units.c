#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Tables go from large to small and end in a zero factor. The first spelling is the one shown. */
struct unit {
    int64_t factor;
    const char *spellings[6];
};

static const struct unit size_units[] = {
    {1LL << 40, {"TiB", "t", "tb", "ti"}}, {1 << 30, {"GiB", "g", "gb", "gi"}}, {1 << 20, {"MiB", "m", "mb", "mi"}},
    {1 << 10, {"KiB", "k", "kb", "ki"}},   {1, {"bytes", "b", "byte", ""}},     {0, {NULL}},
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {60000, {"min", "m", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds", ""}},
    {1, {"ms"}},
    {0, {NULL}},
};

static const struct unit cpu_units[] = {{1000, {""}}, {1, {"m"}}, {0, {NULL}}};
static const struct unit no_units[] = {{1, {""}}, {0, {NULL}}};

static int64_t factor_of(const struct unit *units, const char *name, size_t length)
{
    for (; units->factor; units++)
        for (size_t i = 0; i < 6 && units->spellings[i]; i++)
            if (strlen(units->spellings[i]) == length && strncasecmp(units->spellings[i], name, length) == 0)
                return units->factor;
    return 0;
}

/* Reads one number and its unit, and returns what follows or NULL. Not strtod, which follows the locale. */
static const char *read_term(const char *text, const struct unit *units, int64_t *value)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    if (whole + fraction == 0 || whole + fraction > 18)
        return NULL;
    __int128 digits = 0;
    __int128 scale = 1;
    for (size_t i = 0; i < whole; i++)
        digits = digits * 10 + (*text++ - '0');
    text += fraction > 0;
    for (size_t i = 0; i < fraction; i++, scale *= 10)
        digits = digits * 10 + (*text++ - '0');
    text += strspn(text, " ");
    size_t length = strspn(text, LETTERS);
    int64_t factor = factor_of(units, text, length);
    __int128 product = digits * factor / scale;
    if (factor == 0 || product > INT64_MAX / 4096 || (factor == 1 && product * scale != digits))
        return NULL;
    *value = (int64_t)product;
    return text + length;
}

static bool read_single_term(const char *text, const struct unit *units, int64_t *value)
{
    int64_t term = 0;
    const char *rest = read_term(text, units, &term);
    if (!rest || *rest)
        return false;
    *value = term;
    return true;
}

bool parse_size(const char *text, int64_t *bytes)
{
    return read_single_term(text, size_units, bytes);
}

bool parse_cpus(const char *text, int64_t *thousandths)
{
    return read_single_term(text, cpu_units, thousandths);
}

bool parse_count(const char *text, int64_t *count)
{
    return read_single_term(text, no_units, count);
}

bool parse_duration(const char *text, int64_t *milliseconds)
{
    if (read_single_term(text, duration_units, milliseconds))
        return true;
    int64_t total = 0;
    for (int terms = 0; terms < 5; terms++) {
        int64_t term = 0;
        text = read_term(text, duration_units, &term);
        /* In "1h30", the 30 could be minutes or seconds. */
        if (!text || !strchr(LETTERS, text[-1]))
            return false;
        total += term;
        if (!*text) {
            *milliseconds = total;
            return true;
        }
        text += strspn(text, " ");
    }
    return false;
}

static struct quantity show_in_units(int64_t value, const struct unit *units)
{
    while (units[1].factor && (value % units->factor != 0 || value == 0))
        units++;
    struct quantity shown;
    snprintf(shown.text, sizeof shown.text, "%" PRId64 "%s%s", value / units->factor, *units->spellings[0] ? " " : "",
             units->spellings[0]);
    return shown;
}

struct quantity show_size(int64_t bytes)
{
    return show_in_units(bytes, size_units);
}

struct quantity show_duration(int64_t milliseconds)
{
    return show_in_units(milliseconds, duration_units);
}

struct quantity show_count(int64_t count)
{
    return show_in_units(count, no_units);
}

struct quantity show_cpus(int64_t thousandths)
{
    struct quantity shown;
    int length =
        snprintf(shown.text, sizeof shown.text, "%" PRId64 ".%03d", thousandths / 1000, (int)(thousandths % 1000));
    while (shown.text[length - 1] == '0')
        length--;
    shown.text[length - (shown.text[length - 1] == '.')] = '\0';
    return shown;
}
