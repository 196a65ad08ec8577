#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "unit.h"

#include <unistr.h>

#define BAD "\xEF\xBF\xBD"

static const char *const lines[][2] = {
    {"plain é €", "plain é €"},
    {"a\xFF-", "a" BAD "-"},
    {"cut \xE2\x82", "cut " BAD},
    {"\xE2\x82-", BAD "-"},
    {"\xC0\xAF", BAD BAD},
    {"\xED\xA0\x80", BAD BAD BAD},
    {"\x1B[2J\n\x7F", "\\x1b[2J\\x0a\\x7f"},
    {"\xC2\x9B\xC2\xA0", "\\x9b\xC2\xA0"},
    {"", ""},
};

START_TEST(a_line_is_valid_and_printable)
{
    AUTO(free_p) char *line = text_line(lines[_i][0]);
    ck_assert_str_eq(line, lines[_i][1]);
}

static void random_bytes(uint64_t *seed, size_t count, struct buffer *bytes)
{
    static const char alphabet[] = "a\"\\\n\0\x80\x82\x9B\xA0\xBF\xC2\xE0\xE2\xED\xF0\xF4\xFF";
    while (count-- > 0)
        buffer_append(bytes, &alphabet[random_below(seed, sizeof alphabet - 1)], 1);
}

START_TEST(where_a_stream_is_split_changes_nothing)
{
    for (uint64_t round = 0, seed = 1; round < 5000; round++) {
        AUTO(buffer_free) struct buffer bytes = {0};
        AUTO(buffer_free) struct buffer whole = {0};
        AUTO(buffer_free) struct buffer pieced = {0};
        random_bytes(&seed, 24, &bytes);
        text_repair(bytes.data, bytes.size, &whole);
        struct text_decoder decoder = {0};
        for (size_t at = 0, piece = 0; at < bytes.size; at += piece) {
            piece = 1 + random_below(&seed, bytes.size - at < 4 ? bytes.size - at : 4);
            text_decode(&decoder, bytes.data + at, piece, &pieced);
        }
        text_decode_end(&decoder, &pieced);
        ck_assert(!u8_check((const uint8_t *)whole.data, whole.size));
        ck_assert(pieced.size == whole.size && memcmp(pieced.data, whole.data, whole.size) == 0);
    }
}

START_TEST(json_reads_back_as_the_repaired_text)
{
    uint64_t seed = 2;
    AUTO(buffer_free) struct buffer bytes = {0};
    AUTO(buffer_free) struct buffer repaired = {0};
    AUTO(buffer_free) struct buffer written = {0};
    random_bytes(&seed, 100000, &bytes);
    text_repair(bytes.data, bytes.size, &repaired);
    struct json_writer json = {.stream = buffer_stream(&written)};
    json_open(&json, NULL, '[');
    json_put_sized_text(&json, NULL, bytes.data, bytes.size);
    json_put_base64(&json, NULL, "any", 2);
    json_put_thousandths(&json, NULL, 2040);
    json_close(&json, ']');
    ck_assert(json_finish(&json));
    fclose(json.stream);

    ck_assert_holds(written.data + written.size - 16, ",\"YW4=\",2.040]");
    AUTO(json_object_put_p) json_object *parsed = json_tokener_parse(written.data);
    json_object *text = json_object_array_get_idx(parsed, 0);
    ck_assert_int_eq(json_object_get_string_len(text), (int)repaired.size);
    ck_assert(memcmp(json_object_get_string(text), repaired.data, repaired.size) == 0);
}

START_TEST(only_clean_relative_paths_stay_inside)
{
    static const char *const inside[] = {"a", "a/b", "...", "..a", ".a/-b", "a b\n"};
    static const char *const outside[] = {"", "/", "/a", ".", "..", "../a", "a/..", "a/../b", "a//b", "a/", "./a"};
    for (size_t i = 0; i < COUNT(inside); i++)
        ck_assert_msg(path_stays_inside(inside[i]), "%s", inside[i]);
    for (size_t i = 0; i < COUNT(outside); i++)
        ck_assert_msg(!path_stays_inside(outside[i]), "%s", outside[i]);
}

void add_text_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_line_is_valid_and_printable, 0, COUNT(lines));
    tcase_add_test(tests, where_a_stream_is_split_changes_nothing);
    tcase_add_test(tests, json_reads_back_as_the_repaired_text);
    tcase_add_test(tests, only_clean_relative_paths_stay_inside);
}
