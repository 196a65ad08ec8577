/* The store section. */
#include "base/text.h"
#include "config/schema.h"

/* The message does not repeat it, since a secret may have been put there. */
static int read_bucket(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *url = NULL;
    TRY(node_text(reader, node, field->name, &url));
    const char *host =
        text_starts_with(url, "https://") || text_starts_with(url, "http://") ? strchr(url, '/') + 2 : "";
    const char *path = host + strspn(host, NAME_LETTERS ".-:[]");
    if (path == host || *path != '/' || !path[1] || path[strspn(path, NAME_LETTERS ".-/")] || strstr(path, "//"))
        return reader_fail(reader, node,
                           "bucket is not https://HOST/BUCKET, which a /PREFIX may follow; for s3://NAME write "
                           "https://s3.REGION.amazonaws.com/NAME, and put the keys in a credentials_file");
    return read_text(reader, node, field, target);
}

const struct field store_fields[] = {
    {"path", read_host_path, IN(store_settings, path)},
    {"bucket", read_bucket, IN(store_settings, bucket)},
    {"region", read_text, IN(store_settings, region), .detail = &name_rule},
    {"credentials_file", read_host_path, IN(store_settings, credentials_file)},
    {"key_file", read_host_path, IN(store_settings, key_file)},
    {"retention", read_duration, IN(store_settings, retention), .max = 100 * YEAR_MS},
    {"quota", read_size, IN(store_settings, quota), .max = 1024 * TIB},
    {"shared_limits", read_bool, IN(store_settings, shared_limits)},
    {0},
};
