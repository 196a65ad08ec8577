#include "run/capture.h"
#include "unit.h"

#include <unistr.h>

struct captured {
    sandpool_block block;
    struct buffer output;
};

static void captured_free(struct captured *captured)
{
    buffer_free(&captured->block.out.text);
    buffer_free(&captured->block.err.text);
    buffer_free(&captured->output);
}

static struct captured finish(struct capture *capture)
{
    struct captured captured = {0};
    ck_assert(capture_finish(capture, &captured.block, &captured.output));
    capture_free(capture);
    return captured;
}

static const char *const kept[][2] = {
    {"12345678", "12345678"},
    {"123456789", "1234\n[... 1 bytes omitted ...]\n6789"},
    {"€€€€€", "€\n[... 9 bytes omitted ...]\n€"},
    {"123€45", "123€45"},
};

START_TEST(head_and_tail_end_between_characters)
{
    struct capture capture = {.limit = 8};
    for (const char *byte = kept[_i][0]; *byte; byte++)
        capture_add(&capture, SANDPOOL_STDOUT, byte, 1);
    AUTO(captured_free) struct captured captured = finish(&capture);
    ck_assert_str_eq(captured.block.out.text.data, kept[_i][1]);
    ck_assert_int_eq(captured.block.truncated, strlen(kept[_i][0]) > 8);
}

START_TEST(output_within_the_limit_keeps_its_order)
{
    struct capture capture = {.limit = 1 << 20};
    AUTO(buffer_free) struct buffer written = {0};
    for (uint64_t i = 0, seed = 6; i < 5000; i++) {
        char line[32];
        int size = snprintf(line, sizeof line, "%d é\n", (int)i);
        capture_add(&capture, random_below(&seed, 2) ? SANDPOOL_STDOUT : SANDPOOL_STDERR, line, (size_t)size);
        buffer_append_text(&written, line);
    }
    AUTO(captured_free) struct captured captured = finish(&capture);
    ck_assert(strcmp(captured.output.data, written.data) == 0);
}

START_TEST(endless_turns_take_bounded_memory_and_lose_no_kept_text)
{
    struct capture capture = {.limit = 100 << 10};
    for (int i = 0; i < 400000; i++)
        capture_add(&capture, i % 2 ? SANDPOOL_STDERR : SANDPOOL_STDOUT, i % 2 ? "é" : "€", i % 2 ? 2 : 3);
    ck_assert_uint_lt(capture.turns.capacity + capture.streams[0].tail.capacity, 1 << 20);
    AUTO(captured_free) struct captured captured = finish(&capture);
    ck_assert_uint_eq(captured.output.size, captured.block.out.text.size + captured.block.err.text.size);
    ck_assert(!u8_check((const uint8_t *)captured.output.data, captured.output.size));
    ck_assert_str_eq(captured.output.data + captured.output.size - 10, "€é€é");
}

void add_capture_tests(TCase *tests)
{
    tcase_add_loop_test(tests, head_and_tail_end_between_characters, 0, COUNT(kept));
    tcase_add_test(tests, output_within_the_limit_keeps_its_order);
    tcase_add_test(tests, endless_turns_take_bounded_memory_and_lose_no_kept_text);
}
