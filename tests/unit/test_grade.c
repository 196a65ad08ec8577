#include "base/text.h"
#include "grade/compare.h"
#include "pool/builds.h"
#include "run/program.h"
#include "unit.h"

#define TOKENS SANDPOOL_COMPARE_TOKENS
#define EXACT SANDPOOL_COMPARE_EXACT
#define NEAR SANDPOOL_COMPARE_TOLERANCE

static const struct {
    sandpool_comparison comparison;
    const char *got, *expected;
    const char *difference; /* NULL if they match */
} outputs[] = {
    {TOKENS, "1 2\n3\n",
     "\xEF\xBB\xBF"
     "1  2\r\n3",
     NULL},
    {TOKENS, "\n", "", NULL},
    {TOKENS, "12", "1 2", "At token 1, the output has '12' in place of '1'."},
    {TOKENS, "1", "1 2", "At token 2, the output has nothing in place of '2'."},
    {TOKENS, "1 \x1b", "1", "At token 2, the output has '\\x1b' in place of nothing."},
    {TOKENS, "1.0", "1", "token 1"},
    {TOKENS, "yes", "YES", "token 1"},
    {EXACT, "1\n", "1\n", NULL},
    {EXACT, "1\n", "1", "At byte 2, the output has '\\x0a' in place of nothing."},
    {NEAR, "x 0.333 1e3", "x 0.3333 1000.9", NULL},
    {NEAR, "0.101", "0.1", NULL},
    {NEAR, "-0", "0.0", NULL},
    {NEAR, "0.1011", "0.1", "token 1"},
    {NEAR, "1002.0", "1000", "token 1"},
    {NEAR, "1000000008", "1000000007", "token 1"},
    {NEAR, "1000000008.0 -0", "1000000007 0", NULL},
    {NEAR, "nan", "1", "token 1"},
    {NEAR, "1e999", "2e999", "token 1"},
    {NEAR, "0x10", "16", "token 1"},
    {NEAR, "1e", "1", "token 1"},
    {NEAR, "", "0", "token 1"},
    {NEAR, "nan", "nan", NULL},
};

static struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

START_TEST(outputs_are_compared)
{
    AUTO(buffer_free) struct buffer difference = {0};
    bool match = outputs_match(outputs[_i].comparison, 1e-3, span_of(outputs[_i].got), span_of(outputs[_i].expected),
                               &difference);
    ck_assert_int_eq(match, !outputs[_i].difference);
    ck_assert_holds(buffer_text(&difference), match ? "" : outputs[_i].difference);
}

START_TEST(white_space_never_matters_to_tokens_and_any_other_byte_does)
{
    uint64_t state = (uint64_t)_i;
    AUTO(buffer_free) struct buffer got = {0};
    AUTO(buffer_free) struct buffer expected = {0};
    AUTO(buffer_free) struct buffer difference = {0};
    for (size_t words = 1 + random_below(&state, 20); words > 0; words--) {
        size_t word = random_below(&state, 1000);
        buffer_printf(&got, "%zu%.*s", word, 1 + (int)random_below(&state, 4), " \t\r\n");
        buffer_printf(&expected, "\n%zu", word);
    }
    ck_assert(outputs_match(TOKENS, 0, span_of(got.data), span_of(expected.data), &difference));
    got.data[random_below(&state, got.size)] = '\0';
    ck_assert(!outputs_match(TOKENS, 0, (struct span){got.data, got.size}, span_of(expected.data), &difference));
}

static const char *const classes[][2] = {
    {"public class Solution { }", "Solution"},
    {"class Helper {}\npublic final class App {\n  public static class Inner {}\n}", "App"},
    {"class Node {}\nclass Solver {\n public static void main(String[] a) {}\n}\nclass Later {}", "Solver"},
    {"// public class Wrong\nclass Main { static void main() {} }", "Main"},
    {"public class ../../x {}", "Main"},
    {"", "Main"},
};

START_TEST(a_java_program_is_named_for_its_class)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    ck_assert_int_eq(config_parse("test", "", 0, &config, NULL), 0);
    AUTO(plan_free) struct plan plan = {.profile = config->profiles};
    const struct step step = {.language = config_language(config, "java"), classes[_i][0], .extension = "java"};
    struct program program;
    ck_assert_int_eq(program_describe(&plan, &step, &program, NULL), 0);
    ck_assert_str_eq(program.command.items[program.command.count - 1], classes[_i][1]);
    ck_assert_str_eq(program.build.items[program.build.count - 1], program.source);
    ck_assert(text_starts_with(program.source, BUILD_FOLDER "/"));
}

/* Gives whether it was there. Otherwise it is now. */
static bool take_or_make(struct builds *builds, int number, size_t size, bool may_be_shared)
{
    const struct digest key = digest_of(&number, sizeof number);
    struct build *build = NULL;
    int was_there = builds_take(builds, &key, -1, &build, NULL);
    if (!was_there) {
        buffer_reserve(&build->files, size);
        buffer_commit(&build->files, size);
        build_finish(build, may_be_shared);
    }
    build_release(build);
    return was_there;
}

START_TEST(the_least_lately_used_build_gives_way)
{
    struct builds builds;
    builds_init(&builds);
    for (int i = 0; i < 3; i++)
        ck_assert(!take_or_make(&builds, i, 40 << 20, true));
    ck_assert(take_or_make(&builds, 0, 0, true));
    ck_assert(!take_or_make(&builds, 3, 40 << 20, true));
    ck_assert(take_or_make(&builds, 0, 0, true) && take_or_make(&builds, 2, 0, true));
    ck_assert(!take_or_make(&builds, 1, 1, false) && !take_or_make(&builds, 1, 1, false));
    builds_free(&builds);
}

void add_grade_tests(TCase *tests)
{
    tcase_add_loop_test(tests, outputs_are_compared, 0, COUNT(outputs));
    tcase_add_loop_test(tests, white_space_never_matters_to_tokens_and_any_other_byte_does, 0, 20);
    tcase_add_loop_test(tests, a_java_program_is_named_for_its_class, 0, COUNT(classes));
    tcase_add_test(tests, the_least_lately_used_build_gives_way);
}
