#include "cli/figures.h"

#include "cli/console.h"
#include "run/saver.h"

#include <sodium.h>
#include <string.h>

static int save(struct saver *saver, const char *name, const char *base64, sandpool_error **error)
{
    size_t size = strlen(base64);
    AUTO(free_p) unsigned char *png = malloc(size);
    if (!png)
        return fail_memory(error);
    if (sodium_base642bin(png, size, base64, size, NULL, &size, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return fail(error, SANDPOOL_E_SANDBOX, "%s came back damaged; run again", name);
    saver_begin(saver, name);
    saver_write(saver, (const char *)png, size);
    saver_end(saver);
    if (saver->failure)
        return fail(error, SANDPOOL_E_SYSTEM, "%s", sandpool_error_message(saver->failure));
    console_say("saved in %s: %s", saver->folder_path, name);
    return 0;
}

int figures_save(const sandpool_result *result, const char *folder, sandpool_error **error)
{
    AUTO(saver_close) struct saver saver = {0};
    const sandpool_block *block = NULL;
    size_t count = 0;
    for (size_t i = 0; (block = sandpool_result_block(result, i)); i++)
        for (size_t j = 0; j < BUFFER_COUNT(&block->images, const char *); j++) {
            char name[64];
            snprintf(name, sizeof name, "figure-%.8s-%zu.png", sandpool_result_id(result), ++count);
            if (count == 1)
                TRY(saver_open(&saver, folder, error));
            if (folder)
                TRY(save(&saver, name, BUFFER_ITEMS(&block->images, const char *)[j], error));
        }
    if (count > 0 && !folder)
        console_say("not saved without --out DIR: %zu figure%s", count, count > 1 ? "s" : "");
    return 0;
}
