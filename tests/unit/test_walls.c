/* The end-to-end tests drop walls on real engines. These cover what one host cannot show, such as cgroup v2. */
#include "pool/walls.h"
#include "unit.h"
#include "wire/protocol.h"

#define STATUS(uid) "Name:\tw\nUid:\t" uid "\nGid:\t7\t7\t7\t7\nCapInh:\t0\nCapPrm:\t0\nCapEff:\t0\nCapBnd:\t0\n"

static const struct fact sound[] = {
    {"/proc/self/status", STATUS("7\t7\t7\t7")},
    {"memory.max", "536870912\n"},
    {"memory.swap.max", "0\n"},
    {"cpu.max", "100000 100000\n"},
    {"pids.max", "64\n"},
    {"open_files", "1024"},
    {"core", "0"},
    {"interfaces", ""},
    {"dumpable", "0"},
    {"no_new_privs", "1"},
    {"filtered", "1"},
    {"signals", "1"},
};

/* Checks the sound facts without the one named `dropped`, and with `added` if it has a name. */
static int check_with(const char *dropped, struct fact added, sandpool_error **error)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(observation_free) struct observation seen = {0};
    ck_assert_int_eq(config_parse("", "", 0, &config, NULL), 0);
    for (size_t i = 0; i < COUNT(sound); i++)
        if (strcmp(sound[i].name, dropped) != 0)
            observation_add_fact(&seen, sound[i]);
    if (added.name)
        observation_add_fact(&seen, added);
    observation_add_mount(&seen, (struct seen_mount){"/", "overlay", MOUNT_READ_ONLY | MOUNT_FOLDER, 1});
    struct tmpfs tmpfs;
    for (size_t i = 0; profile_writable(config->profiles, i, &tmpfs); i++)
        observation_add_mount(&seen, (struct seen_mount){tmpfs.path, "tmpfs", MOUNT_NOSUID | MOUNT_NODEV | MOUNT_NOEXEC,
                                                         (uint64_t)tmpfs.size});
    return walls_check(config->profiles, &seen, error);
}

START_TEST(a_fact_that_is_not_reported_is_a_missing_wall)
{
    ck_assert_int_eq(check_with("", (struct fact){0}, NULL), 0);
    ck_assert_int_eq(check_with(sound[_i].name, (struct fact){0}, NULL), SANDPOOL_E_WALL);
}

static const struct {
    struct fact fact;
    const char *wall;
} weak[] = {
    {{"memory.max", "max\n"}, "the memory wall"},
    {{"memory.swap.max", "max\n"}, "the swap wall"},
    {{"cpu.max", "max 100000\n"}, "the cpus wall"},
    {{"cpu.max", "100000 50000\n"}, "the cpus wall"},
    {{"cpu.max", "-1 100000\n"}, "the cpus wall"},
    {{"pids.max", ""}, "the pids wall"},
    {{"open_files", "1025"}, "the open_files wall"},
    {{"filtered", "0"}, "the seccomp wall"},
    {{"/proc/self/status", STATUS("7\t7\t0\t7")}, "the non-root user wall"},
    {{"gvisor", "1"}, "the runtime wall"},
    {{"no_new_privs", "0"}, "the no-new-privileges wall"},
    {{"signals", "0"}, "the timeout wall"},
};

START_TEST(a_weak_wall_is_named)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    ck_assert_int_eq(check_with(weak[_i].fact.name, weak[_i].fact, &error), SANDPOOL_E_WALL);
    ck_assert_holds(sandpool_error_message(error), weak[_i].wall);
}

START_TEST(a_host_with_no_swap_needs_no_limit_on_it)
{
    ck_assert_int_eq(check_with("memory.swap.max", (struct fact){"/proc/meminfo", "A: 1\nSwapTotal:  0 kB\n"}, NULL),
                     0);
    ck_assert_int_eq(check_with("memory.swap.max", (struct fact){"/proc/meminfo", "A: 1\nSwapTotal:  8 kB\n"}, NULL),
                     SANDPOOL_E_WALL);
}

void add_walls_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_fact_that_is_not_reported_is_a_missing_wall, 0, COUNT(sound));
    tcase_add_loop_test(tests, a_weak_wall_is_named, 0, COUNT(weak));
    tcase_add_test(tests, a_host_with_no_swap_needs_no_limit_on_it);
}
