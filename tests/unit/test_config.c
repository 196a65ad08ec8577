#include "config/config.h"
#include "unit.h"

#define MIB (INT64_C(1) << 20)
#define NBSP "\xC2\xA0"
#define IN_DEFAULT(keys) "profiles:\n  default:\n    " keys

static sandpool_config *parse(const char *text)
{
    sandpool_config *config = NULL;
    sandpool_error *error = NULL;
    int result = config_parse("my.yaml", text, strlen(text), &config, &error);
    ck_assert_msg(result == 0, "%s", result ? sandpool_error_message(error) : "");
    return config;
}

static const struct profile *profile_named(const sandpool_config *config, const char *name)
{
    const struct profile *profile = NULL;
    ck_assert_int_eq(config_need_profile(config, name, &profile, NULL), 0);
    return profile;
}

static const char *const empty_files[] = {"",         "# nothing\n", "---\n", "\xEF\xBB\xBF", "profiles:\n  default:\n",
                                          "{}\n---\n"};

START_TEST(the_built_in_profiles_have_their_limits)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = parse(empty_files[_i]);
    const struct limits usual = {30000,    600000, 512 * MIB, 1000, 64, 128 * MIB, 64 * MIB,
                                 32 * MIB, MIB,    1024,      0,    0,  0,         0};
    const struct limits strict = {30000,   30000,     256 * MIB, 500,   50,        100 * MIB, 64 * MIB,
                                  8 * MIB, 100 << 10, 32,        10000, 200 * MIB, 10 * MIB,  0};
    ck_assert_mem_eq(&profile_named(config, NULL)->limits, &usual, sizeof usual);
    ck_assert_mem_eq(&profile_named(config, "strict")->limits, &strict, sizeof strict);
    ck_assert(profile_named(config, NULL)->exec && !profile_named(config, "strict")->exec);
    ck_assert(profile_allows(profile_named(config, NULL), config_language(config, "JS")));
    ck_assert(!profile_allows(profile_named(config, "strict"), config_language(config, "sh")));
}

START_TEST(a_file_from_windows_reads_the_same)
{
    AUTO(sandpool_config_free_p)
    sandpool_config *config = parse(
        "\xEF\xBB\xBF"
        "engine: {pull: Never}\r\nprofiles:\r\n  Default:\r\n    exec: No\r\n    limits:\r\n      memory: 1GB \r\n");
    ck_assert(config->engine.pull == PULL_NEVER && !profile_named(config, NULL)->exec);
    ck_assert_int_eq(profile_named(config, NULL)->limits.memory, 1024 * MIB);
}

START_TEST(a_profile_inherits_only_when_it_asks)
{
    AUTO(sandpool_config_free_p)
    sandpool_config *config =
        parse(IN_DEFAULT("waive: pids\n    env: {A: 1}\n  own: {languages: rb}\n"
                         "  heir: {extends: default, env: {B: 2}}\nlanguages: {ruby: {command: ruby, aliases: rb}}\n"));
    ck_assert(!profile_named(config, "own")->waived && !profile_named(config, "strict")->waived);
    ck_assert(profile_allows(profile_named(config, "own"), config_language(config, "ruby")));
    ck_assert(profile_waives(profile_named(config, "heir"), WAIVE_PIDS));
    ck_assert(profile_named(config, "heir")->environment.count == 2 &&
              profile_named(config, NULL)->environment.count == 1);
}

START_TEST(an_own_profile_named_e2b_takes_nothing_from_the_built_in_one_unless_it_asks)
{
    AUTO(sandpool_config_free_p) sandpool_config *own = parse("profiles: {e2b: {pool: {min: 2}}}");
    AUTO(sandpool_config_free_p) sandpool_config *heir = parse("profiles: {e2b: {extends: e2b, pool: {min: 2}}}");
    ck_assert_str_eq(profile_named(own, "e2b")->workspace, "/workspace");
    ck_assert_int_eq(profile_named(own, "e2b")->limits.memory, 512 * MIB);
    ck_assert_str_eq(profile_named(heir, "e2b")->workspace, "/home/user");
    ck_assert_int_eq(profile_named(heir, "e2b")->pool.min, 2);
}

START_TEST(one_time_limit_carries_the_other_along)
{
    AUTO(sandpool_config_free_p)
    sandpool_config *config = parse("profiles: {long: {limits: {timeout: 1h}}, short: {limits: {max_timeout: 5}}}");
    ck_assert_int_eq(profile_named(config, "long")->limits.max_timeout, 3600000);
    ck_assert_int_eq(profile_named(config, "short")->limits.timeout, 5000);
}

START_TEST(a_tilde_is_the_home_folder)
{
    setenv("HOME", "/home/ada", 1);
    AUTO(sandpool_config_free_p) sandpool_config *config = parse("server: {state_dir: ~/state}");
    ck_assert_str_eq(config->server.state_dir, "/home/ada/state");
}

START_TEST(a_no_break_space_that_is_meant_stays_and_draws_no_warning)
{
    AUTO(sandpool_config_free_p)
    sandpool_config *config = parse(IN_DEFAULT("env: {A: '" NBSP "', B: x" NBSP "y} # " NBSP));
    ck_assert_ptr_null(config->warning);
    ck_assert_str_eq(profile_named(config, NULL)->environment.items[1], "B=x" NBSP "y");
}

static const char *const mistakes[][2] = {
    {"\nprofile: {}", "my.yaml:2: unknown key 'profile'; the nearest is 'profiles'"},
    {"limits: {memory: 1g}", "it belongs in a profile"},
    {IN_DEFAULT("network: true"), "'egress' lists hosts"},
    {"Engine: {}", "the nearest is 'engine'"},
    {IN_DEFAULT("limits: {mem: 1g}"), "my.yaml:3: unknown key 'mem'; the nearest is 'memory'"},
    {IN_DEFAULT("memory: 1g"), "the nearest is 'memory' under limits"},
    {IN_DEFAULT("environment: {}"), "the nearest is 'env'"},
    {IN_DEFAULT("limits: {memory: lots}"), "my.yaml:3: memory: 'lots' is not a size"},
    {IN_DEFAULT("limits: {memory: 512}"), "means 512 bytes, but it must be at least 16 MiB"},
    {IN_DEFAULT("limits: {memory: none}"), "is not a size"},
    {IN_DEFAULT("limits: {cpu_time: 0}"), "write 'none'"},
    {IN_DEFAULT("limits: {timeout: 9, max_timeout: 5}"), "above max_timeout"},
    {IN_DEFAULT("limits: 5"), "limits must be a mapping"},
    {IN_DEFAULT("image: [a]"), "takes a single value"},
    {IN_DEFAULT("image: a/../../b"), "not an image reference"},
    {IN_DEFAULT("user: root"), "never runs as root"},
    {IN_DEFAULT("user: '5:0'"), "never runs as root"},
    {IN_DEFAULT("waive: [network]"), "not one of memory, swap, cpus, pids"},
    {IN_DEFAULT("languages: [perl]"), "unknown language 'perl'"},
    {IN_DEFAULT("extends: lax"), "unknown profile 'lax'"},
    {IN_DEFAULT("workspace: /"), "not an absolute path"},
    {IN_DEFAULT("workspace: /tmp/work"), "at or inside /tmp"},
    {IN_DEFAULT("workspace: \"/a\\0b\""), "NUL"},
    {IN_DEFAULT("tmpfs: [{path: /a}]"), "needs {path: ..., size: ...}"},
    {IN_DEFAULT("mounts: ['/a:/b']"), "needs {source: ..., path: ...}"},
    {IN_DEFAULT("mounts: [{source: /a, path: '/b,rw'}]"), "comma"},
    {IN_DEFAULT("mounts: [{source: /a, path: /.sandpool}]"), "not an absolute path outside"},
    {IN_DEFAULT("env: {A=B: c}"), "not a variable's name"},
    {"languages: {go: {command: go run}}", "list of words"},
    {"engine: {}\nengine: {}", "my.yaml:2: 'engine' is already set on line 1"},
    {"engine: {}\n---\nprofiles: {}", "my.yaml:3: a second YAML document"},
    {"engine:\n\tpull: never",
     "my.yaml:2: not valid YAML: found character that cannot start any token; indent with spaces"},
    {"engine: {}\n# caf\xE9 \n", "my.yaml:2: not valid YAML"},
    {"engine: *nothing", "not valid YAML"},
    {"profiles: &a {default: *a}", "unknown key 'default'"},
    {"engine:\n" NBSP NBSP "pull: never", "line 2 has a no-break space (U+00A0) at column 1"},
    {"engine:\n  pull:" NBSP "never", "line 2 has a no-break space (U+00A0) at column 8"},
    {"engine:\n  pull: never" NBSP, "line 2 has a no-break space (U+00A0) at column 14"},
    {"engine: {}\n" NBSP "\nserver: {}", "line 2 has a no-break space"},
    {"# a" NBSP "b\nen\xE2\x80\x8Bgine: {}", "line 2 has a zero width space (U+200B) at column 3"},
    {"{\"engine\": {\"pull\": \"never\" \"host\": 1}}", "(column 29)"},
    {"upstream_proxy: {url: proxy.corp}", "is not http://HOST:PORT"},
    {"upstream_proxy: {url: 'http://a:b@proxy.corp:3128'}", "put those in a credentials_file"},
    {"upstream_proxy: {url: 'https://proxy.corp:3128'}", "does not speak TLS"},
    {"upstream_proxy: {resolve: proxy}", "needs a 'url'"},
    {"upstream_proxy: {url: 'a:1', bypass: .corp}", "bypass: '.corp' is not HOST"},
    {IN_DEFAULT("upstream_proxy: {}"), "belongs at the top"},
    {"- a", "the file must be a mapping"},
    {"a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]", "nested more than 32 deep"},
};

START_TEST(a_mistake_is_named)
{
    sandpool_config *config = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    ck_assert_int_eq(config_parse("my.yaml", mistakes[_i][0], strlen(mistakes[_i][0]), &config, &error),
                     SANDPOOL_E_INVALID);
    ck_assert_holds(sandpool_error_message(error), mistakes[_i][1]);
}

START_TEST(a_damaged_file_is_read_or_named)
{
    AUTO(buffer_free) struct buffer shipped = {0};
    ck_assert_int_eq(buffer_read_file(&shipped, "config/sandpool.yaml", MIB), 0);
    sandpool_config_free(parse(shipped.data));
    for (uint64_t round = 0, seed = 5; round < 500; round++) {
        AUTO(free_p) char *damaged = strdup(shipped.data);
        for (int i = 0; i < 3; i++)
            damaged[random_below(&seed, shipped.size)] = " \n:-[]{}#&*a0"[random_below(&seed, 13)];
        AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
        AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
        if (config_parse("my.yaml", damaged, shipped.size, &config, &error) < 0)
            ck_assert_holds(sandpool_error_message(error), "my.yaml:");
    }
}

void add_config_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_built_in_profiles_have_their_limits, 0, COUNT(empty_files));
    tcase_add_test(tests, a_file_from_windows_reads_the_same);
    tcase_add_test(tests, a_profile_inherits_only_when_it_asks);
    tcase_add_test(tests, an_own_profile_named_e2b_takes_nothing_from_the_built_in_one_unless_it_asks);
    tcase_add_test(tests, one_time_limit_carries_the_other_along);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT(mistakes));
    tcase_add_test(tests, a_no_break_space_that_is_meant_stays_and_draws_no_warning);
    tcase_add_test(tests, a_tilde_is_the_home_folder);
    tcase_add_test(tests, a_damaged_file_is_read_or_named);
}
