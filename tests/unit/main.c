#include "unit.h"

int main(void)
{
    static const struct {
        const char *name;
        void (*add)(TCase *tests);
    } parts[] = {
        {"text", add_text_tests},         {"units", add_units_tests},           {"cron", add_cron_tests},
        {"frame", add_frame_tests},       {"markdown", add_markdown_tests},     {"javascript", add_javascript_tests},
        {"config", add_config_tests},     {"capture", add_capture_tests},       {"walls", add_walls_tests},
        {"exchange", add_exchange_tests}, {"policy", add_policy_tests},         {"audit", add_audit_tests},
        {"egress", add_egress_tests},     {"kubernetes", add_kubernetes_tests}, {"pool", add_pool_tests},
        {"grade", add_grade_tests},       {"turnstile", add_turnstile_tests},
    };
    Suite *suite = suite_create("sandpool");
    for (size_t i = 0; i < COUNT(parts); i++) {
        TCase *tests = tcase_create(parts[i].name);
        tcase_set_timeout(tests, 120);
        parts[i].add(tests);
        suite_add_tcase(suite, tests);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed > 0;
}
