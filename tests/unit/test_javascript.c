#include "blocks/javascript.h"
#include "unit.h"

/* tests/e2e/test_javascript.py holds the scanner against Node's own parser. These are what Node refuses. */
static const struct {
    const char *code;
    int is_module;
} broken[] = {
    {"", 0},
    {"'open", 0},
    {"`open ${", 0},
    {"`${`${", 0},
    {"/* open", 0},
    {"x = /[open", 0},
    {"'\\", 0},
    {")]}\nimport a from 'a'", 1},
    {"function forgot() { await f() }", 0},
    {"const a = require('a'); await a()", 1},
};

START_TEST(broken_code_gets_the_kind_whose_error_helps)
{
    ck_assert_int_eq(javascript_is_module(broken[_i].code), broken[_i].is_module);
}

START_TEST(any_marks_are_scanned_to_their_end)
{
    static const char marks[] = "`${}()[]/*\\'\"\n=>.a#! ";
    for (uint64_t round = 0, seed = 2; round < 20000; round++) {
        size_t size = 1 + random_below(&seed, 12);
        AUTO(free_p) char *code = calloc(1, size + 1);
        for (size_t i = 0; i < size; i++)
            code[i] = marks[random_below(&seed, sizeof marks - 1)];
        if (javascript_is_module(code) != 0)
            ck_abort_msg("'%s' was taken for a module", code);
    }
}

void add_javascript_tests(TCase *tests)
{
    tcase_add_loop_test(tests, broken_code_gets_the_kind_whose_error_helps, 0, COUNT(broken));
    tcase_add_test(tests, any_marks_are_scanned_to_their_end);
}
