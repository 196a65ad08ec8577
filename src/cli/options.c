#include "cli/options.h"

#include <getopt.h>
#include <string.h>

enum { MAX_FLAGS = 32, OPERAND = 1, FIRST_FLAG = 256, HELP_COLUMN = 24 };

static void print_help(const struct usage *usage)
{
    printf("usage: %s\n\n", usage->synopsis);
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        int width = printf("  --%s %s", flag->name, flag->value_name ? flag->value_name : "");
        printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
    }
    if (usage->notes)
        printf("\n%s\n", usage->notes);
}

static void store(const struct flag *flag, const char *value)
{
    if (flag->is_set)
        *flag->is_set = true;
    else if (flag->value)
        *flag->value = value;
    else
        buffer_append(flag->values, (const void *)&value, sizeof value);
}

int options_parse(int argc, char **argv, const struct usage *usage, struct buffer *operands, sandpool_error **error)
{
    struct option known[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MAX_FLAGS + 4] = "-:h";
    for (int i = 0; i < MAX_FLAGS && usage->flags[i].name; i++) {
        if (usage->flags[i].letter)
            snprintf(letters + strlen(letters), 3, "%c%s", usage->flags[i].letter, usage->flags[i].is_set ? "" : ":");
        known[i + 1] = (struct option){usage->flags[i].name, usage->flags[i].is_set ? no_argument : required_argument,
                                       NULL, FIRST_FLAG + i};
    }
    AUTO(buffer_free) struct buffer unwanted = {0};
    operands = operands ? operands : &unwanted;
    int result = 0;
    opterr = 0;
    for (int found = 0, at = 1; (found = getopt_long(argc, argv, letters, known, NULL)) != -1; at = optind) {
        if (found == 'h') {
            print_help(usage);
            return 1;
        }
        for (int i = 0; found < FIRST_FLAG && usage->flags[i].name; i++)
            found = found == usage->flags[i].letter ? FIRST_FLAG + i : found;
        if (found == OPERAND)
            buffer_append(operands, (const void *)&optarg, sizeof optarg);
        else if (found >= FIRST_FLAG)
            store(&usage->flags[found - FIRST_FLAG], optarg);
        else if (result == 0)
            result = fail(error, SANDPOOL_E_INVALID, "%s '%s'; see 'sandpool %s --help'",
                          found == ':' ? "a value must follow" : "unknown option", argv[at], argv[0]);
        if (usage->ends_options &&
            usage->ends_options(BUFFER_ITEMS(operands, const char *), BUFFER_COUNT(operands, const char *)))
            break;
    }
    buffer_append(operands, (const void *)(argv + optind), (size_t)(argc - optind) * sizeof *argv);
    if (result == 0 && unwanted.size > 0)
        return fail(error, SANDPOOL_E_INVALID, "unexpected '%s'; see 'sandpool %s --help'",
                    *BUFFER_ITEMS(&unwanted, const char *), argv[0]);
    return result;
}
