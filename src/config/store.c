/* The store section. */
#include "base/text.h"
#include "base/units.h"
#include "config/schema.h"

#include <strings.h>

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

/* Whoever means 30 days or a month by "30" or "1M" would lose every parked session. */
static int read_retention(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *text = NULL;
    TRY(node_text(reader, node, field->name, &text));
    const char *unit = text + strspn(text, "0123456789. ");
    if (strcasecmp(text, "none") != 0 && (!*unit || strcasecmp(unit, "m") == 0 || !parse_duration(text, &(int64_t){0})))
        return reader_fail(reader, node, "retention: '%.80s' is not 'none', or a time such as 30d, 12h or 5min", text);
    return read_duration(reader, node, field, target);
}

static int read_quota(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    TRY(read_size(reader, node, field, target));
    int64_t bytes = *(int64_t *)target;
    return bytes && bytes < MIB
               ? reader_fail(reader, node, "quota: that means %s, but it must be at least 1 MiB", show_size(bytes).text)
               : 0;
}

const struct field store_fields[] = {
    {"path", read_host_path, IN(store_settings, path)},
    {"bucket", read_bucket, IN(store_settings, bucket)},
    {"region", read_text, IN(store_settings, region), .detail = &name_rule},
    {"credentials_file", read_host_path, IN(store_settings, credentials_file)},
    {"key_file", read_host_path, IN(store_settings, key_file)},
    {"retention", read_retention, IN(store_settings, retention), .max = 100 * YEAR_MS},
    {"quota", read_quota, IN(store_settings, quota), .max = 1024 * TIB},
    {"shared_limits", read_bool, IN(store_settings, shared_limits)},
    {0},
};
