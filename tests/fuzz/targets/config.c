/* A config file, and the same text as each kind of quantity. */
#include "../fuzz.h"
#include "base/units.h"

static void round_trip(const char *text, bool (*parse)(const char *, int64_t *), struct quantity (*show)(int64_t))
{
    int64_t value = 0;
    int64_t again = 0;
    if (parse(text, &value) && !(parse(show(value).text, &again) && again == value))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer text = copy_of(data, size);
    AUTO(sandpool_config_free_p) sandpool_config *config = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    config_parse("fuzz", buffer_text(&text), text.size, &config, &error);
    assert(!config != !error);
    round_trip(buffer_text(&text), parse_size, show_size);
    round_trip(buffer_text(&text), parse_duration, show_duration);
    round_trip(buffer_text(&text), parse_cpus, show_cpus);
    round_trip(buffer_text(&text), parse_count, show_count);
    return 0;
}
