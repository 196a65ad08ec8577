#include "unit.h"
#include "wire/frame.h"

static void write_sample(struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_RUN);
    frame_add_number(out, UINT64_MAX - 1);
    frame_add_text(out, "name");
    frame_add_list(out, (const char *[]){"one", ""}, 2);
    frame_end(out, start);
}

START_TEST(a_frame_arrives_only_when_whole)
{
    AUTO(buffer_free) struct buffer sent = {0};
    write_sample(&sent);
    struct inbox inbox = {0};
    struct frame frame;
    for (size_t i = 0; i < sent.size; i++) {
        ck_assert_int_eq(inbox_take(&inbox, &frame), 0);
        *inbox_reserve(&inbox, 1) = sent.data[i];
        buffer_commit(&inbox.bytes, 1);
    }
    ck_assert_int_eq(inbox_take(&inbox, &frame), 1);
    ck_assert(frame.type == FRAME_RUN && frame_number(&frame) == UINT64_MAX - 1);
    ck_assert_str_eq(frame_text(&frame), "name");
    AUTO(free_p) char **list = frame_list(&frame, 1);
    ck_assert(strcmp(list[0], "one") == 0 && !*list[1] && !list[2] && !list[3] && frame_complete(&frame));
    buffer_free(&inbox.bytes);
}

START_TEST(every_cut_payload_is_malformed)
{
    AUTO(buffer_free) struct buffer sent = {0};
    write_sample(&sent);
    for (size_t size = 1; size < sent.size - FRAME_HEADER; size++) {
        AUTO(free_p) char *exact = memcpy(malloc(size), sent.data + FRAME_HEADER, size);
        struct frame frame = {.bytes = exact, .size = size};
        frame_number(&frame);
        frame_text(&frame);
        ck_assert(!frame_list(&frame, 0) && !frame_complete(&frame));
    }
}

START_TEST(an_oversized_frame_is_refused_by_its_header)
{
    struct inbox inbox = {0};
    struct frame frame;
    buffer_append(&inbox.bytes, "\1\0\x10\0\1", FRAME_HEADER);
    ck_assert_int_eq(inbox_take(&inbox, &frame), -1);
    buffer_free(&inbox.bytes);
}

void add_frame_tests(TCase *tests)
{
    tcase_add_test(tests, a_frame_arrives_only_when_whole);
    tcase_add_test(tests, every_cut_payload_is_malformed);
    tcase_add_test(tests, an_oversized_frame_is_refused_by_its_header);
}
