/* sandpool kit */
#include "backend/warden_files.h"

#include "backend/network_test.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"

int command_prepare_pod(int argc, char **argv)
{
    const char *folder = NULL;
    const char *hash = NULL;
    const char *fenced = NULL;
    const char *unfenced = NULL;
    const struct flag flags[] = {
        {"into", "FOLDER", "the sandbox's empty volume", .value = &folder},
        {"hash", "HASH", "fail unless the files have this hash", .value = &hash},
        {"fenced", "ADDRESS", "exit 3 if a connection gets there", .value = &fenced},
        {"unfenced", "ADDRESS", "exit 3 if none does", .value = &unfenced},
        {0},
    };
    const struct usage usage = {"sandpool kit [OPTION...]\n\nUnpacks the warden. A sandbox's init container runs this.",
                                flags, .notes = NULL};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    int result = options_parse(argc, argv, &usage, NULL, &error);
    if (result == 0 && !folder)
        result = fail(&error, SANDPOOL_E_INVALID, "--into is missing; see 'sandpool kit --help'");
    if (result == 0 && hash && !text_equal(hash, warden_files_hash()))
        result = fail(&error, SANDPOOL_E_INVALID, "this image holds another build of sandpool than the one that asks");
    if (result == 0)
        result = warden_files_fill(folder, &error);
    if (result == 0 && (fenced || unfenced) &&
        (result = network_test(fenced ? fenced : unfenced, !fenced, &error)) == 0)
        return NETWORK_TEST_FAILED;
    return console_exit_code(result, error);
}
