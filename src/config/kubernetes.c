/* The keys that only the Kubernetes back end reads. What a pod's fields may hold is left to the API server to judge. */
#include "config/schema.h"

#include <string.h>

enum { MAX_TOLERATIONS = 64 };

bool is_dns_label(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && length < 64 && !text[length];
}

static const struct text_rule namespace_rule = {is_dns_label, "a name of up to 63 small letters, digits and dashes"};

static const struct field request_fields[] = {
    {"cpus", read_cpus, IN(resource_requests, millicpus), .min = 1, .max = 4096000},
    {"memory", read_size, IN(resource_requests, memory), .min = MIB, .max = 64 * TIB},
    {0},
};

const struct field kubernetes_fields[] = {
    {"kubeconfig", read_host_path, IN(kubernetes_settings, kubeconfig)},
    {"namespace", read_text, IN(kubernetes_settings, namespace), .detail = &namespace_rule},
    {"image", read_text, IN(kubernetes_settings, image), .detail = &image_rule},
    {"warden_image", read_text, IN(kubernetes_settings, warden_image), .detail = &image_rule},
    {"peers", read_text, IN(kubernetes_settings, peers)},
    {"start_timeout", read_duration, IN(kubernetes_settings, start_timeout), .min = 1000, .max = DAY_MS},
    {"requests", read_mapping, IN(kubernetes_settings, requests), .detail = request_fields},
    {0},
};

static bool is_anything(const char *text)
{
    (void)text;
    return true;
}

static const struct text_rule may_be_empty = {is_anything, "a value"};

static int read_label(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                      void *context)
{
    struct texts *labels = context;
    TRY(read_text(reader, key, &(struct field){.name = "node_selector"}, &labels->items[labels->count++]));
    return read_text(reader, value, &(struct field){name, .detail = &may_be_empty}, &labels->items[labels->count++]);
}

int read_node_selector(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct texts *labels = target;
    *labels = (struct texts){.items = arena_alloc(&reader->config->arena, 2 * node_pair_count(node) * sizeof(char *))};
    return labels->items ? read_pairs(reader, node, field->name, read_label, labels) : fail_memory(reader->error);
}

static const struct field toleration_fields[] = {
    {"key", read_text, IN(toleration, key), .detail = &may_be_empty},
    {"operator", read_text, IN(toleration, comparison)},
    {"value", read_text, IN(toleration, value), .detail = &may_be_empty},
    {"effect", read_text, IN(toleration, effect), .detail = &may_be_empty},
    {"tolerationSeconds", read_count, IN(toleration, seconds), .min = 1, .max = INT32_MAX},
    {0},
};

int read_tolerations(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct tolerations list = {.count = node_item_count(node)};
    if (list.count > MAX_TOLERATIONS)
        return reader_fail(reader, node, "%s has more than %d entries, which is the limit", field->name,
                           MAX_TOLERATIONS);
    if (!(list.items = arena_alloc(&reader->config->arena, list.count * sizeof *list.items)))
        return fail_memory(reader->error);
    for (size_t i = 0; i < list.count; i++)
        TRY(read_mapping(reader, node_item(reader, node, i),
                         &(struct field){"each entry of tolerations", .detail = toleration_fields}, &list.items[i]));
    *(struct tolerations *)target = list;
    return 0;
}
