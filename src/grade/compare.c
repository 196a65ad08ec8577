#include "grade/compare.h"

#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum { MOST_SHOWN = 40, LONGEST_NUMBER = 1000 };

static void show(struct span text, struct buffer *shown)
{
    buffer_append_text(shown, text.size ? "'" : "nothing");
    text_escape(text.bytes, MIN(text.size, MOST_SHOWN), "", shown);
    buffer_append_text(shown, text.size > MOST_SHOWN ? "...'" : text.size ? "'" : "");
}

static bool differ(const char *unit, size_t number, struct span got, struct span expected, struct buffer *difference)
{
    buffer_printf(difference, "At %s %zu, the output has ", unit, number);
    show(got, difference);
    buffer_append_text(difference, " in place of ");
    show(expected, difference);
    buffer_append_text(difference, ".");
    return false;
}

static bool match_exactly(struct span got, struct span expected, struct buffer *difference)
{
    size_t same = 0;
    while (same < MIN(got.size, expected.size) && got.bytes[same] == expected.bytes[same])
        same++;
    return (same == got.size && same == expected.size) ||
           differ("byte", same + 1, (struct span){got.bytes + same, got.size - same},
                  (struct span){expected.bytes + same, expected.size - same}, difference);
}

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Empty at the end. */
static struct span take_token(struct span *text)
{
    const char *end = text->bytes + text->size;
    const char *start = text->bytes;
    while (start < end && is_space(*start))
        start++;
    const char *after = start;
    while (after < end && !is_space(*after))
        after++;
    *text = (struct span){after, (size_t)(end - after)};
    return (struct span){start, (size_t)(after - start)};
}

/* NAN for anything but a finite decimal number. The program that embeds us may have a locale with a decimal comma. */
static double read_number(struct span token)
{
    char text[LONGEST_NUMBER + 1];
    if (token.size == 0 || token.size > LONGEST_NUMBER)
        return NAN;
    *(char *)mempcpy(text, token.bytes, token.size) = '\0';
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end = text;
    double value = plain ? strtod_l(text, &end, plain) : 0;
    if (plain)
        freelocale(plain);
    return end == text + token.size && strspn(text, "0123456789+-.eE") == token.size && isfinite(value) ? value : NAN;
}

/* The slack is for a difference of just the tolerance, which binary fractions may put on either side of it. */
static bool are_close(double got, double expected, double tolerance)
{
    return fabs(got - expected) <= tolerance * MAX(fabs(expected), 1) * (1 + 1e-9);
}

static bool is_whole(struct span token)
{
    return !memchr(token.bytes, '.', token.size) && !memchr(token.bytes, 'e', token.size) &&
           !memchr(token.bytes, 'E', token.size);
}

static struct span without_mark(struct span text)
{
    size_t mark = text.size >= 3 && memcmp(text.bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return (struct span){text.bytes + mark, text.size - mark};
}

bool outputs_match(sandpool_comparison comparison, double tolerance, struct span got, struct span expected,
                   struct buffer *difference)
{
    if (got.size == expected.size && memcmp(got.bytes, expected.bytes, got.size) == 0)
        return true;
    if (comparison == SANDPOOL_COMPARE_EXACT)
        return match_exactly(got, expected, difference);
    got = without_mark(got);
    expected = without_mark(expected);
    for (size_t number = 1; got.size + expected.size > 0; number++) {
        struct span ours = take_token(&got);
        struct span right = take_token(&expected);
        if (ours.size == right.size && memcmp(ours.bytes, right.bytes, ours.size) == 0)
            continue;
        /* A count that is off by one is wrong, however large. */
        bool may_differ =
            comparison == SANDPOOL_COMPARE_TOLERANCE && !(is_whole(ours) && is_whole(right) && read_number(ours) != 0);
        if (!may_differ || !are_close(read_number(ours), read_number(right), tolerance))
            return differ("token", number, ours, right, difference);
    }
    return true;
}
