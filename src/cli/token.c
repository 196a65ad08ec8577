/* sandpool token */
#include "base/id.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "config/config.h"

static void print_json(const char *tenant, const char *token)
{
    struct json_writer json = {.stream = stdout};
    json_open(&json, NULL, '{');
    json_put_text(&json, "tenant", tenant);
    json_put_text(&json, "token", token);
    json_put_text(&json, "hash", token_hash(token).text);
    json_close(&json, '}');
    putchar('\n');
}

static int make_token(const struct buffer *operands, bool admin, bool for_e2b, bool json, sandpool_error **error)
{
    const char *tenant = operands->size ? *BUFFER_ITEMS(operands, const char *) : "NAME";
    if (BUFFER_COUNT(operands, const char *) > 1 || !is_name(tenant))
        return fail(error, SANDPOOL_E_INVALID, "give one tenant's name, of up to 63 letters, digits and _+#.-");
    if (sodium_init() < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start libsodium");
    /* The prefix lets a scanner for leaked secrets know one. Older E2B clients insist on theirs. */
    char token[96];
    snprintf(token, sizeof token, "%s_%s%s", for_e2b ? "e2b" : "sandpool", id_random().text, id_random().text);
    if (json) {
        print_json(operands->size ? tenant : NULL, token);
    } else {
        puts(token);
        fflush(stdout);
        fprintf(stderr,
                "\nThat token is shown only once; clients set it as %s. Add its hash to the config, and "
                "send the\n"
                "daemon SIGHUP:\n\ntenants:\n  \"%s\":\n    tokens: [\"%s\"]\n%s",
                for_e2b ? "E2B_API_KEY" : "SANDPOOL_TOKEN", tenant, token_hash(token).text,
                admin ? "    admin: true\n" : "");
    }
    return fflush(stdout) != 0 || ferror(stdout) ? fail_errno(error, "cannot write the token") : 0;
}

int command_token(int argc, char **argv)
{
    bool json = false;
    bool admin = false;
    bool for_e2b = false;
    const char *config = NULL;
    const struct flag flags[] = {
        {"admin", NULL, "the entry is an admin's", .is_set = &admin},
        {"e2b", NULL, "in the form of an E2B key, which serves for every other client too", .is_set = &for_e2b},
        {"json", NULL, "print the token and its hash as JSON", .is_set = &json},
        {"config", "FILE", "taken as by every command; the file is not read or changed", .value = &config},
        {0},
    };
    const struct usage usage = {"sandpool token [OPTION...] [TENANT]\n\nPrints a new token on stdout, and the config "
                                "entry with its hash on stderr.",
                                flags, .notes = NULL};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(buffer_free) struct buffer operands = {0};
    int result = options_parse(argc, argv, &usage, &operands, &error);
    if (result == 0)
        result = make_token(&operands, admin, for_e2b, json, &error);
    return console_exit_code(result, error);
}
