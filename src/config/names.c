/* The names that several sections of the config accept. */
#include "config/schema.h"

const struct text_rule name_rule = {is_name, "a name of up to 63 letters, digits and _+#.-"};
const struct text_rule image_rule = {is_image_reference, "an image reference, such as python:3.13-slim"};

int read_language_names(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct texts *names = target;
    TRY(read_texts(reader, node, field, names));
    for (size_t i = 0; i < names->count; i++) {
        const struct language *language = NULL;
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (config_need_language(reader->config, names->items[i], &language, &cause) < 0)
            return reader_fail(reader, node_item(reader, node, i), "%s", sandpool_error_message(cause));
        names->items[i] = language->name;
    }
    return 0;
}
