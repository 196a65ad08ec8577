/* A shell script up to the first NUL. What follows is the report that a sandbox gives on any Python in it. */
#include "../fuzz.h"
#include "policy/policy.h"

#include <unistr.h>

static int answer(void *input, const struct buffer *question, struct buffer *report, sandpool_error **error)
{
    (void)question, (void)error;
    const struct buffer *text = input;
    size_t start = strlen(text->data) + 1;
    if (start < text->size)
        buffer_append(report, text->data + start, text->size - start);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const sandpool_config *config = lasting_config(
        "profiles: {strict: {languages: [sh], policy: {allowed_commands: [ls], patterns: {p: {pattern: 'a.b'}}}}}");
    AUTO(buffer_free) struct buffer text = copy_of(data, size);
    if (u8_check((const uint8_t *)buffer_text(&text), strlen(buffer_text(&text))))
        return 0;
    for (size_t i = 0; i < config->profile_count; i++) {
        AUTO(arena_free) struct arena arena = {0};
        AUTO(buffer_free) struct buffer violations = {0};
        struct policy_check check = {&config->profiles[i], &arena, answer, .context = &text};
        if (policy_judge(&check, config_language(config, "sh"), buffer_text(&text), &violations, NULL) < 0)
            abort();
    }
    return 0;
}
