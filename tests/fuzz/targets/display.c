/* Whatever an interpreter says that a cell showed, the result is one JSON object with no other members. */
#include "run/display.h"
#include "../fuzz.h"

static void put(struct json_writer *json, const void *block)
{
    display_put_json(block, json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(buffer_free) struct buffer display = copy_of(data, size);
    AUTO(buffer_free) struct buffer text = {0};
    if (result_new(&result, NULL) < 0)
        abort();
    buffer_append(&result->blocks, &(sandpool_block){0}, sizeof(sandpool_block));
    sandpool_block *block = BUFFER_ITEMS(&result->blocks, sandpool_block);
    display_read(&display, &(size_t){1 << 20}, result, block);
    if (!json_compose(&text, put, block))
        abort();
    json_tokener *tokener = json_tokener_new_ex(2 * JSON_TOKENER_DEFAULT_DEPTH);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    AUTO(json_object_put_p) json_object *parsed = json_tokener_parse_ex(tokener, text.data, (int)text.size);
    json_tokener_free(tokener);
    assert(parsed && json_object_object_length(parsed) == (block->displays.size > 0) + (block->exception.name != NULL));
    return 0;
}
