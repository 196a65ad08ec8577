/* A cron expression. */
#include "../fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer text = copy_of(data, size);
    struct cron cron = {0};
    if (cron_parse(buffer_text(&text), &cron))
        return 0;
    for (size_t i = 0; i < COUNT(cron.fields); i++)
        assert(cron.fields[i] != 0);
    cron_matches(&cron, &(struct tm){.tm_min = 59, .tm_hour = 23, .tm_mday = 31, .tm_mon = 11, .tm_wday = 6});
    return 0;
}
