/* The chain, at every byte. */
#include "audit/log.h"
#include "audit/reader.h"
#include "base/files.h"
#include "unit.h"

#include <fcntl.h>

struct scratch {
    char folder[32];
    struct buffer log; /* three records */
};

static void append(const char *event)
{
    AUTO(record_free) struct audit_record record = {0};
    json_put_text(record_begin(&record, event), "text", "é\n");
    int fd = log_append("./log", &(struct chain_key){0}, &record, NULL);
    ck_assert_int_ge(fd, 0);
    close(fd);
}

static struct scratch scratch_make(void)
{
    struct scratch scratch = {"/dev/shm/sandpool-XXXXXX", {0}};
    ck_assert(mkdtemp(scratch.folder) && chdir(scratch.folder) == 0);
    for (int i = 0; i < 3; i++)
        append("test");
    ck_assert_int_eq(buffer_read_file(&scratch.log, "log", 1 << 20), 0);
    return scratch;
}

static void scratch_free(struct scratch *scratch)
{
    unlink("log");
    unlink(".log.head");
    rmdir(scratch->folder);
    buffer_free(&scratch->log);
}

static void replace_log(const char *bytes, size_t size)
{
    unlink(".log.head");
    AUTO(close_p) int fd = open("log", O_WRONLY | O_TRUNC | O_CLOEXEC);
    ck_assert_int_eq(write_all(fd, bytes, size), 0);
}

START_TEST(a_change_to_any_byte_is_found)
{
    AUTO(scratch_free) struct scratch scratch = scratch_make();
    for (size_t i = 0; i < scratch.log.size; i++) {
        scratch.log.data[i] ^= 1;
        replace_log(scratch.log.data, scratch.log.size);
        ck_assert_int_eq(verify_file(&(struct verification){0}, "log", NULL), SANDPOOL_E_AUDIT);
        scratch.log.data[i] ^= 1;
    }
}

START_TEST(a_write_that_stopped_at_any_byte_is_repaired)
{
    AUTO(scratch_free) struct scratch scratch = scratch_make();
    for (size_t size = 1, whole = 0; size <= scratch.log.size; size++) {
        bool is_torn = scratch.log.data[size] != '\n' && scratch.log.data[size - 1] != '\n';
        whole += scratch.log.data[size] == '\n';
        replace_log(scratch.log.data, size);
        append("later");
        struct verification done = {0};
        ck_assert_int_eq(verify_file(&done, "log", NULL), 0);
        ck_assert_uint_eq(done.recovered, is_torn);
        ck_assert_uint_eq(done.records, whole + is_torn + 1);
    }
}

void add_audit_tests(TCase *tests)
{
    tcase_add_test(tests, a_change_to_any_byte_is_found);
    tcase_add_test(tests, a_write_that_stopped_at_any_byte_is_repaired);
}
