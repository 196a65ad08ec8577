/* The end-to-end tests drop walls on real engines. These cover what one host cannot show, such as cgroup v2. */
#include "sandbox/walls.h"
#include "sandbox/workarounds.h"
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

static const struct {
    uint64_t flags;
    int result;
    unsigned workarounds;
} cgroups[] = {
    {MOUNT_READ_ONLY, 0, 0},
    {MOUNT_READ_ONLY | MOUNT_PERMITS_WRITE, 0, 0},
    {0, 0, 0},
    {MOUNT_PERMITS_WRITE, SANDPOOL_E_WALL, WORKAROUND_READ_ONLY_CGROUP},
};

START_TEST(a_cgroup_is_refused_only_if_the_code_could_write_it)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(observation_free) struct observation seen = {0};
    ck_assert_int_eq(config_parse("", "", 0, &config, NULL), 0);
    observation_add_mount(&seen, (struct seen_mount){"/", "overlay", MOUNT_READ_ONLY | MOUNT_FOLDER, 1});
    observation_add_mount(&seen, (struct seen_mount){"/sys/fs/cgroup", "cgroup2", MOUNT_FOLDER | cgroups[_i].flags, 0});
    ck_assert_int_eq(wall_check(WALL_ROOT, config->profiles, &seen, NULL), cgroups[_i].result);
    ck_assert_uint_eq(workarounds_called_for(&seen, ""), cgroups[_i].workarounds);
}

static const struct {
    const char *signals, *label;
    unsigned workarounds;
} labels[] = {
    {"0", "containers-default-0.62.2//&crun (mixed)\n", WORKAROUND_WARDEN_BARS_PRIVILEGES},
    {"1", "containers-default-0.62.2//&crun (mixed)\n", 0},
    {"0", "docker-default (enforce)\n", 0},
};

START_TEST(only_stacked_profiles_that_deny_signals_call_for_a_workaround)
{
    AUTO(observation_free) struct observation seen = {0};
    observation_add_fact(&seen, (struct fact){"signals", labels[_i].signals});
    observation_add_fact(&seen, (struct fact){"/proc/self/attr/current", labels[_i].label});
    ck_assert_uint_eq(workarounds_called_for(&seen, ""), labels[_i].workarounds);
}

void add_walls_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_fact_that_is_not_reported_is_a_missing_wall, 0, COUNT(sound));
    tcase_add_loop_test(tests, a_weak_wall_is_named, 0, COUNT(weak));
    tcase_add_test(tests, a_host_with_no_swap_needs_no_limit_on_it);
    tcase_add_loop_test(tests, a_cgroup_is_refused_only_if_the_code_could_write_it, 0, COUNT(cgroups));
    tcase_add_loop_test(tests, only_stacked_profiles_that_deny_signals_call_for_a_workaround, 0, COUNT(labels));
}
