/* sandpool doctor */
#include "doctor/doctor.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"

#include <sodium.h>

struct printing {
    bool as_json, quiet;
    struct json_writer json;
    unsigned shown, failures;
};

static const char *const grades[] = {"ok", "waived", "warn", "fail"};

static void print_row(const char *profile, const char *check, const char *result, const char *label, const char *text)
{
    AUTO(free_p) char *printable = text_line(text);
    printf("%-10s  %-12s  %-6s  %s%s\n", profile, check, result, label, printable ? printable : "");
    fflush(stdout);
}

static void print_finding(void *context, const struct finding *finding)
{
    struct printing *printing = context;
    printing->failures += finding->grade == GRADE_FAIL;
    if (printing->as_json) {
        json_open(&printing->json, NULL, '{');
        json_put_text(&printing->json, "profile", finding->profile);
        json_put_text(&printing->json, "check", finding->check);
        json_put_text(&printing->json, "result", grades[finding->grade]);
        json_put_text(&printing->json, "detail", finding->detail);
        json_put_text(&printing->json, "remedy", finding->remedy);
        json_close(&printing->json, '}');
    } else if (!printing->quiet || finding->grade == GRADE_FAIL) {
        if (printing->shown++ == 0)
            print_row("PROFILE", "CHECK", "RESULT", "", "DETAIL");
        print_row(finding->profile ? finding->profile : "-", finding->check, grades[finding->grade], "",
                  finding->detail);
        if (finding->remedy)
            print_row("", "", "", "remedy: ", finding->remedy);
    }
}

static int examine(const char *config_path, const char *profile, const char *image, const char *max_age,
                   struct printing *printing, sandpool_error **error)
{
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    TRY(console_load_config(config_path, &config, error));
    struct doctor doctor = {config, .watch = {-1, console_progress, NULL}, .found = print_finding, .context = printing};
    if (profile)
        TRY(config_need_profile(config, profile, &doctor.only, error));
    if (image)
        TRY(sandpool_config_set_image(config, image, error));
    if (max_age && !parse_duration(max_age, &doctor.max_image_age_ms))
        return fail(error, SANDPOOL_E_INVALID, "--max-image-age: '%.80s' is not a time, such as 30d", max_age);
    if (sodium_init() < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start libsodium");
    if (printing->as_json) {
        json_open(&printing->json, NULL, '{');
        json_open(&printing->json, "checks", '[');
    }
    doctor_examine(&doctor);
    if (printing->as_json) {
        json_close(&printing->json, ']');
        json_put_bool(&printing->json, "ok", printing->failures == 0);
        json_close(&printing->json, '}');
        putchar('\n');
    }
    return 0;
}

int command_doctor(int argc, char **argv)
{
    struct printing printing = {.json.stream = stdout};
    const char *config = NULL;
    const char *profile = NULL;
    const char *image = NULL;
    const char *max_age = NULL;
    const struct flag flags[] = {
        {"profile", "NAME", "only this profile", .value = &profile},
        {"image", "REF", "the container image", .value = &image},
        {"max-image-age", "TIME", "fail for an older image, such as 30d", .value = &max_age},
        {"quiet", NULL, "print failures only, as for cron", .is_set = &printing.quiet},
        {"json", NULL, "print JSON", .is_set = &printing.as_json},
        {"config", "FILE", "the config file", .value = &config},
        {0},
    };
    const struct usage usage = {"sandpool doctor [OPTION...]\n\nTries each wall with a harmless probe, in a new "
                                "sandbox of each profile. It needs no daemon.",
                                flags,
                                .notes = "Exit codes: 0 nothing failed, 1 a check failed, 125 a bad option or config."};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    int result = options_parse(argc, argv, &usage, NULL, &error);
    if (result == 0)
        result = examine(config, profile, image, max_age, &printing, &error);
    return printing.failures ? EXIT_FOUND_FAULT : console_exit_code(result, error);
}
