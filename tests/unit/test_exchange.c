/* The host against a warden that has been taken over, which no real one can be made to play. */
#include "base/files.h"
#include "sandbox/sandbox.h"
#include "scripted_link.h"
#include "unit.h"

enum { WORKSPACE = 64 };

static int begin_file(void *room, const char *path, uint64_t size, sandpool_error **error)
{
    (void)error;
    ck_assert(path_stays_inside(path) && size <= WORKSPACE);
    *(uint64_t *)room = size;
    return 0;
}

static int write_file(void *room, const char *bytes, size_t size, sandpool_error **error)
{
    (void)bytes, (void)error;
    ck_assert_uint_le(size, *(uint64_t *)room);
    *(uint64_t *)room -= size;
    return 0;
}

static int end_file(void *room, sandpool_error **error)
{
    (void)room, (void)error;
    return 0;
}

static int collect(const struct buffer *script)
{
    struct scripted_link link = scripted_link(script);
    struct sandbox sandbox = {.profile = &(struct profile){.limits.workspace = WORKSPACE}};
    ck_assert_int_eq(conversation_begin(&sandbox.conversation, &link.link, NULL), 0);
    uint64_t room = 0;
    uint64_t left_out = 0;
    int result =
        sandbox_collect(&sandbox, &(struct file_receiver){begin_file, write_file, end_file, &room}, &left_out, NULL);
    ck_assert_int_eq(sandbox.conversation.broken, result < 0);
    conversation_end(&sandbox.conversation);
    return result;
}

static void write_files(struct buffer *script, int count, uint64_t announced, size_t sent)
{
    while (count-- > 0) {
        size_t start = frame_begin(script, FRAME_FILE);
        frame_add_text(script, "a./b");
        frame_add_number(script, announced);
        frame_end(script, start);
        frame_write(script, FRAME_DATA, (const char[WORKSPACE]){0}, sent);
        frame_write(script, FRAME_END, NULL, 0);
    }
    frame_write(script, FRAME_COLLECTED, (const char[8]){0}, 8);
}

static const struct {
    int count;
    unsigned announced, sent;
    int result;
} deliveries[] = {
    {2, 32, 32, 0},
    {1, 8, 4, 0},
    {1, 4, 8, SANDPOOL_E_SANDBOX},
    {3, 32, 32, SANDPOOL_E_SANDBOX},
    {SANDPOOL_MAX_FILES + 1, 0, 0, SANDPOOL_E_SANDBOX},
};

START_TEST(the_host_holds_the_limits_itself)
{
    AUTO(buffer_free) struct buffer script = {0};
    write_files(&script, deliveries[_i].count, deliveries[_i].announced, deliveries[_i].sent);
    ck_assert_int_eq(collect(&script), deliveries[_i].result);
}

START_TEST(damaged_frames_never_pass_a_bad_path_or_size)
{
    for (uint64_t round = 0, seed = 7; round < 5000; round++) {
        AUTO(buffer_free) struct buffer script = {0};
        write_files(&script, 2, 4, 4);
        for (int i = 0; i < 2; i++)
            script.data[random_below(&seed, script.size)] = "\0\1\6\7\x10./\xFF"[random_below(&seed, 8)];
        int result = collect(&script);
        ck_assert(result == 0 || result == SANDPOOL_E_SANDBOX);
    }
}

void add_exchange_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_host_holds_the_limits_itself, 0, COUNT(deliveries));
    tcase_add_test(tests, damaged_frames_never_pass_a_bad_path_or_size);
}
