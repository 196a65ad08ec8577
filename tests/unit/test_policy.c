/* The rules for shell, patterns and the policy's config. Python needs a sandbox: see tests/e2e/test_policy.py. */
#include "policy/policy.h"
#include "policy/shell.h"
#include "unit.h"

static int stay_silent(void *asked, const struct buffer *question, struct buffer *report, sandpool_error **error)
{
    (void)question, (void)report, (void)error;
    ++*(int *)asked;
    return 0;
}

/* `expected` has "rule:line" for each violation, with a "?" before one that only warns. Gives how often Python was
 * asked. */
static int expect(const char *policy, const char *language, const char *code, const char *expected)
{
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(buffer_free) struct buffer violations = {0};
    AUTO(arena_free) struct arena arena = {0};
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    int asked = 0;
    buffer_printf(&text, "profiles: {default: {policy: {%s}}}", policy);
    ck_assert_int_eq(config_parse("", text.data, text.size, &config, NULL), 0);
    struct policy_check check = {config->profiles, &arena, stay_silent, .context = &asked};
    ck_assert_int_eq(policy_judge(&check, config_language(config, language), code, &violations, NULL), 0);
    buffer_truncate(&text, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&violations, sandpool_violation); i++) {
        const sandpool_violation *each = &BUFFER_ITEMS(&violations, sandpool_violation)[i];
        if (i == 0 || each->line != each[-1].line || strcmp(each->rule, each[-1].rule) != 0)
            buffer_printf(&text, "%s%s%s:%zu", i ? " " : "", each->denies ? "" : "?", each->rule, each->line);
    }
    ck_assert_msg(strcmp(buffer_text(&text), expected) == 0, "%.200s gave '%s'", code, buffer_text(&text));
    return asked;
}

static const char *const by_default[][2] = {
    {"rm -rf /", "remove_root:1"},
    {"rm -fr /*", "remove_root:1"},
    {"rm -r -f \"/\"", "remove_root:1"},
    {"rm --recursive --no-preserve-root '/'", "remove_root:1"},
    {"/bin/rm -Rf //", "remove_root:1"},
    {"\\rm -rf /tmp/..", "remove_root:1"},
    {"rm / -rf", "remove_root:1"},
    {"rm -rf -- ~", "remove_root:1"},
    {"rm -rf ~/*", "remove_root:1"},
    {"rm -rf \"$HOME\"", "remove_root:1"},
    {"rm -rf ${HOME}/", "remove_root:1"},
    {"rm -rf /home", "remove_root:1"},
    {"sudo -u root rm -rf /", "remove_root:1"},
    {"X=1 env Y=2 nice -n 5 timeout 9 rm -rf /", "remove_root:1"},
    {"true && rm -rf /", "remove_root:1"},
    {"if true; then rm -rf /; fi", "remove_root:1"},
    {"for a in b; do rm -rf /; done", "remove_root:1"},
    {"case a in a) rm -rf /;; esac", "remove_root:1"},
    {"f() { rm -rf /; }", "remove_root:1"},
    {"(rm -rf /)", "remove_root:1"},
    {"echo $(rm -rf /)", "remove_root:1"},
    {"echo \"`rm -rf /`\"", "remove_root:1"},
    {"echo \"${a:-$(rm -rf /)}\"", "remove_root:1"},
    {"cat <(rm -rf /)", "remove_root:1"},
    {"bash -ec 'rm -rf /'", "remove_root:1"},
    {"sh -c \"rm -rf $HOME\"", "remove_root:1"},
    {"eval \"rm -rf\" /", "remove_root:1"},
    {"trap 'rm -rf /' EXIT", "remove_root:1"},
    {"sh <<< 'rm -rf /'", "remove_root:1"},
    {"cd / && rm -rf *", "remove_root:1"},
    {"cd; rm -rf .", "remove_root:1"},
    {"find / -delete", "remove_root:1"},
    {"find . -exec rm -rf / \\;", "remove_root:1"},
    {"r\\\nm -rf \\\n/", "remove_root:1"},
    {"rm -rf / 2>/dev/null", "remove_root:1"},
    {"echo \"it's\"; rm -rf / # it's", "remove_root:1"},
    {":(){ :|:& };:", "fork_bomb:1"},
    {"bomb() { bomb | bomb & }; bomb", "fork_bomb:1"},
    {"function b { b & b & }\nb", "fork_bomb:1"},
    {"b() ( b | b & ); b", "fork_bomb:1"},
    {"dd if=/dev/zero of=/dev/sda bs=1M", "disk_write:1"},
    {"echo x >/dev/nvme0n1", "disk_write:1"},
    {"cat a >> /dev//vda1", "disk_write:1"},
    {"mkfs.ext4 /dev/xvdb", "disk_write:1"},
    {"echo | sudo tee /dev/mmcblk0", "disk_write:1"},
    {"cp a /dev/mapper/root", "disk_write:1"},
    {"curl -fsSL x | sh", "download_to_shell:1"},
    {"wget -qO- x | sudo -E bash -", "download_to_shell:1"},
    {"curl x | tee a | bash -s -- -y", "download_to_shell:1"},
    {"curl x |\n  /bin/bash", "download_to_shell:2"},
    {"curl x | (sh)", "download_to_shell:1"},
    {"(curl x) | sh", "download_to_shell:1"},
    {"sh -c \"$(curl x)\"", "download_to_shell:1"},
    {"bash <(curl x)", "download_to_shell:1"},
    {"eval `wget -O- x`", "download_to_shell:1"},
    {". <(curl x)", "download_to_shell:1"},
    {"bash < <(curl x)", "download_to_shell:1"},
    {"bash <<< \"$(curl x)\"", "download_to_shell:1"},
    {"rm -rf /tmp/build ./ * build/ ~/.cache \"$HOME/x\" \"$dir/\" /workspace", ""},
    {"echo $(( \"$a\" << $n )) $((1 <<\n$n)); a[1<<$n]=1", ""},
    {"(cd / && ls); (rm -rf ./*)", ""},
    {"up() { cd ~; }; rm -rf ./*", ""},
    {"bash \"$script\" \"$(curl x)\"", ""},
    {"find ~ -mindepth 1 -type f -delete", "remove_root:1"},
    {"find / -exec rm -rf {} +", "remove_root:1"},
    {"su root -c 'rm -rf /'", "remove_root:1"},
    {"echo 'rm -rf /' | sh", "remove_root:1"},
    {"curl x | python3 -", "download_to_shell:1"},
    {"curl x | python3 -m json.tool; curl x | python3 -mjson.tool; curl x | python3 -c 'input()'", ""},
    {"export HOME=$(mktemp -d); rm -rf \"$HOME\"; cd; rm -rf *", ""},
    {"rm -f /", ""},
    {"rm -rf \"~\"", ""},
    {"rm -rf \"\"", ""},
    {"echo rm -rf /", ""},
    {"echo 'rm -rf /' \"curl x | sh\"", ""},
    {"# rm -rf /", ""},
    {"ls #; rm -rf /", ""},
    {"echo '$(rm -rf /)'", ""},
    {"cat >a <<EOF\nrm -rf /\nEOF", ""},
    {"cat <<'E'\n$(rm -rf /)\nE", ""},
    {"cd /; cd /tmp/x; rm -rf *", ""},
    {"cd /; cd \"$x\"; rm -rf *", ""},
    {"(cd /; ls); rm -rf *", ""},
    {"find / -name a -delete", ""},
    {"dd if=/dev/sda of=/dev/null", ""},
    {"echo >/dev/stderr 2>/dev/shm/sda", ""},
    {"cp /dev/sda a", ""},
    {"curl x | jq .; echo | sh", ""},
    {"curl -o a x && sh a", ""},
    {"curl x || sh", ""},
    {"curl x | bash count.sh", ""},
    {"bash run.sh \"$(curl x)\"", ""},
    {"f() { [ $1 = 0 ] || f 0 & }", ""},
    {"a=(rm -rf /)", ""},
    {"for rm in rm -rf /; do :; done", ""},
    {"case x in\nrm) :;;\nesac", ""},
    {"echo \"open", ""},
    {"command -v rm -r /", ""},
    {"echo \"a\nb\"\n\nrm -rf /", "remove_root:4"},
    {"bash <<'E'\nls\nrm -rf /\nE\ndd of=/dev/sda", "remove_root:3 disk_write:5"},
    {"cat <<-E\n\t$(rm -rf /)\n\tE", "remove_root:2"},
    {"rm -rf /\necho \"open", "remove_root:1"},
    {"eval eval eval eval eval eval eval eval eval ls", "unchecked:1"},
};

START_TEST(the_default_refuses_the_plainly_destructive_and_no_more)
{
    expect("", "bash", by_default[_i][0], by_default[_i][1]);
}

#define ALLOWED "allowed_commands: [ls, grep, echo, env, printf, sh, '[[']"

static const char *const allowed[] = {
    "ls -l | grep a && echo \"$x\" >b; /bin/ls",
    "for a in rm sh; do echo $a; done",
    "for ((i=0; i<2; i++)); do ls; done",
    "case $a in\n rm|sh) ls;;\n *) echo;;\nesac",
    "while ls; do echo $((1 + (2))); done",
    "a=$(ls) env b=1 grep c",
    "cat() { ls; }",
    "grep a <<E\nrm\nE",
    "sh -c 'ls | grep a'",
    "! ls; { ls; }",
    "[[ a < b && ( c ) ]] && ls",
};
static const char *const not_allowed[] = {
    "rm a",
    "ls | rm",
    "ls; rm",
    "ls & rm",
    "ls || rm",
    "ls |& rm",
    "echo $(rm)",
    "echo `rm`",
    "echo $((rm) )",
    "echo $(( $(rm) ))",
    "echo <(rm)",
    "a=$(rm)",
    "a=($(rm))",
    "ls >$(rm)",
    "echo \"${a:-'$(rm)'}\"",
    "for a in $(rm); do ls; done",
    "for a do rm; done",
    "case $(rm) in a) ;; esac",
    "[[ $(rm) ]]",
    "if rm; then ls; fi",
    "!(rm)",
    "f() { rm; }",
    "$a",
    "\"$(echo rm)\"",
    "l?",
    "{rm,a}",
    "./ls",
    "/tmp/bin/ls",
    "$'\\x72m'",
    "env rm",
    "env -S rm",
    "env -u a rm",
    "PATH=. ls",
    "printf -v PATH .",
    "env PATH=. ls",
    "for PATH in .; do ls; done",
    "sh a",
    "echo rm | sh",
    "sh -c \"$a\"",
    "sh -c \"ls $a\"",
    "sh -c 'ls; rm'",
    "echo \"open",
    "ls )",
    "((rm))",
    "\"if\" ls",
    "'a'=b ls",
};

START_TEST(a_list_of_commands_lets_these_through)
{
    expect(ALLOWED, "bash", allowed[_i], "");
}

START_TEST(a_list_of_commands_refuses_others_and_what_cannot_be_judged)
{
    expect(ALLOWED, "bash", not_allowed[_i], "allowed_commands:1");
}

START_TEST(a_rule_can_warn_or_be_off)
{
    expect("rules: {remove_root: Warn}", "sh", "rm -rf /", "?remove_root:1");
    expect("rules: {remove_root: off}", "sh", "rm -rf /", "");
}

START_TEST(scripts_past_the_limits_are_refused)
{
    static const char *const pieces[] = {"$(", "( ", "${a:-", "a;", "\"$(", "find -exec "};
    AUTO(buffer_free) struct buffer code = {0};
    for (int i = 0; i <= SHELL_MAX_WORDS; i++)
        buffer_append_text(&code, pieces[_i]);
    expect("", "bash", code.data, "unchecked:1");
}

START_TEST(nesting_cannot_multiply_the_work)
{
    AUTO(buffer_free) struct buffer code = {0};
    for (int level = 0; level < (_i ? 30 : 4); level++) {
        buffer_append_text(&code, _i ? "cat" : "find .");
        for (int i = 0; !_i && i < 400; i++)
            buffer_append_text(&code, " -exec sh \\;");
        buffer_printf(&code, _i ? " <<E%d\n$(" : " <<'E%d'\n", level);
    }
    buffer_printf(&code, "%*s", _i ? 1 << 20 : 1, "");
    AUTO(shell_script_free) struct shell_script script = {0};
    shell_split(code.data, &script);
    ck_assert(script.past_limits == _i && script.copied < 6 * code.size);
    if (!_i)
        expect("rules: {unchecked: off}", "bash", code.data, "");
}

START_TEST(patterns_see_code_and_strings_but_no_comments)
{
    const char *policy =
        "patterns: {keys: {pattern: 'AKIA\\d+'}, todo: {pattern: '(?i)^todo', action: warn, languages: js}}";
    expect(policy, "python", "# AKIA1\na = '# AKIA2'", "keys:2");
    expect(policy, "python", "a = \"\"\"it\"s\n # AKIA2\"\"\"", "keys:2");
    expect(policy, "sh", "todo # AKIA1\necho $#AKIA2", "keys:2");
    expect(policy, "js", "// AKIA1\nTODO()", "?todo:2");
    expect("patterns: {keys: {pattern: AKIA, comments: true}}", "sh", "ls # AKIA", "keys:1");
}

START_TEST(a_pattern_that_takes_too_long_refuses)
{
    expect("patterns: {slow: {pattern: '(a+)+$'}}", "sh", "echo aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!",
           "slow:1");
}

START_TEST(python_is_parsed_when_a_rule_could_match_and_no_answer_refuses)
{
    ck_assert_int_eq(expect("", "python", "import os\nprint('évaluation', os.sep)", ""), 0);
    ck_assert_int_eq(expect("", "python", "eval(a)", "unchecked:1"), 1);
    ck_assert_int_eq(expect("", "python", "\uFF45val(a)", "unchecked:1"), 1);
    ck_assert_int_eq(expect("", "python", "#!\n# coding: utf-7\n+AGU-val(a)", "unchecked:1"), 1);
    ck_assert_int_eq(expect("banned_imports: a.b", "python", "from a import b", "unchecked:1"), 1);
}

static const char *const bad_configs[][2] = {
    {"profiles: {default: {policy: {rules: {remove-root: warn}}}}", "nearest is 'remove_root'"},
    {"profiles: {default: {policy: {rules: {fork_bomb: allow}}}}", "deny, warn, off"},
    {"profiles: {default: {policy: {patterns: {a: {pattern: '('}}}}}", "missing closing parenthesis"},
    {"profiles: {default: {policy: {patterns: {a: {action: warn}}}}}", "needs {pattern"},
    {"profiles: {default: {policy: {patterns: [a]}}}", "give each a name"},
    {"profiles: {default: {policy: {patterns: {language: {pattern: a}}}}}", "built-in rule"},
    {"profiles: {default: {policy: {allowed_commands: ls cat}}}", "one command's name"},
    {"profiles: {default: {policy: {patterns: {a: {pattern: \"\\bx\"}}}}}", "single quotes"},
    {"profiles: {default: {policy: {allowed_commands: }}}", "all or none"},
    {"policy: {rules: {}}", "belongs in a profile"},
    {"tenants: {a: {tokens: sandpool_secret}}", "never the tokens themselves"},
    {"tenants: {a: {profiles: lax}}", "unknown profile 'lax'"},
    {"tenants: {a: {}, A: {}}", "letter case"},
    {"server: {tls: {key: a}}", "both"},
};

START_TEST(a_bad_config_names_the_cause)
{
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    sandpool_config *config = NULL;
    ck_assert_int_eq(config_parse("", bad_configs[_i][0], strlen(bad_configs[_i][0]), &config, &error),
                     SANDPOOL_E_INVALID);
    ck_assert_holds(sandpool_error_message(error), bad_configs[_i][1]);
    ck_assert_ptr_null(strstr(sandpool_error_message(error), "secret"));
}

void add_policy_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_default_refuses_the_plainly_destructive_and_no_more, 0, COUNT(by_default));
    tcase_add_loop_test(tests, a_list_of_commands_lets_these_through, 0, COUNT(allowed));
    tcase_add_loop_test(tests, a_list_of_commands_refuses_others_and_what_cannot_be_judged, 0, COUNT(not_allowed));
    tcase_add_test(tests, a_rule_can_warn_or_be_off);
    tcase_add_loop_test(tests, scripts_past_the_limits_are_refused, 0, 6);
    tcase_add_loop_test(tests, nesting_cannot_multiply_the_work, 0, 2);
    tcase_add_test(tests, patterns_see_code_and_strings_but_no_comments);
    tcase_add_test(tests, a_pattern_that_takes_too_long_refuses);
    tcase_add_test(tests, python_is_parsed_when_a_rule_could_match_and_no_answer_refuses);
    tcase_add_loop_test(tests, a_bad_config_names_the_cause, 0, COUNT(bad_configs));
}
