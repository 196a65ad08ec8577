/* The keys that only a warm pool reads: the server section, and a profile's pool, rotation, session and python. */
#include "base/text.h"
#include "config/schema.h"

#include <strings.h>

enum { MAX_SANDBOXES = 4096 };

static int read_schedule(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *text = NULL;
    TRY(node_text(reader, node, field->name, &text));
    struct cron cron = {0};
    const char *fault = strcasecmp(text, "none") == 0 ? NULL : cron_parse(text, &cron);
    if (fault)
        return reader_fail(reader, node, "schedule: '%.80s' is not a cron expression or 'none': %s", text, fault);
    *(struct cron *)target = cron;
    return 0;
}

static bool is_module(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
    return length > 0 && length < 128 && !text[length];
}

static int read_preload(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    enum { MAX_MODULES = 200 };
    if (node_item_count(node) > MAX_MODULES)
        return reader_fail(reader, node, "preload has more than %d entries, which is the limit", MAX_MODULES);
    return read_texts(reader, node, field, target);
}

const struct text_rule module_rule = {is_module, "a Python name, such as matplotlib.pyplot"};
static const char *const timezones[] = {[TIMEZONE_UTC] = "UTC", [TIMEZONE_LOCAL] = "local", NULL};

static const struct field tls_fields[] = {
    {"certificate", read_host_path, IN(tls_settings, certificate)},
    {"key", read_host_path, IN(tls_settings, key)},
    {0},
};

static int read_tls(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct tls_settings *tls = target;
    TRY(read_mapping(reader, node, field, target));
    return !tls->certificate == !tls->key ? 0 : reader_fail(reader, node, "tls needs both 'certificate' and 'key'");
}

static bool is_domain(const char *text)
{
    size_t length = strlen(text);
    return length > 0 && length <= 200 && *text != '.' && text[length - 1] != '.' && !strstr(text, "..") &&
           strspn(text, NAME_LETTERS ".-") == length;
}

static const struct text_rule domain_rule = {is_domain, "a domain such as sandboxes.example.com, with no '*' or port"};

const struct field server_fields[] = {
    {"listen", read_text, IN(server_settings, listen)},
    {"state_dir", read_host_path, IN(server_settings, state_dir)},
    {"token_file", read_host_path, IN(server_settings, token_file)},
    {"sandbox_domain", read_text, IN(server_settings, sandbox_domain), .detail = &domain_rule},
    {"tls", read_tls, IN(server_settings, tls), .detail = tls_fields},
    {"max_sandboxes", read_count, IN(server_settings, max_sandboxes), .min = 1, .max = MAX_SANDBOXES},
    {"reserve", read_count, IN(server_settings, reserve), .min = ZERO_IS_A_VALUE, .max = MAX_SANDBOXES},
    {"queue", read_count, IN(server_settings, queue), .min = 1, .max = 400},
    {"queue_timeout", read_duration, IN(server_settings, queue_timeout), .min = 1, .max = DAY_MS},
    {"drain", read_duration, IN(server_settings, drain), .min = ZERO_IS_A_VALUE, .max = DAY_MS},
    {0},
};

const struct field pool_fields[] = {
    {"min", read_count, IN(pool_settings, min), .min = ZERO_IS_A_VALUE, .max = MAX_SANDBOXES},
    {"max", read_count, IN(pool_settings, max), .min = 1, .max = MAX_SANDBOXES},
    {"idle", read_duration, IN(pool_settings, idle), .min = 1000, .max = YEAR_MS},
    {0},
};

const struct field rotation_fields[] = {
    {"schedule", read_schedule, IN(rotation_settings, schedule)},
    {"timezone", read_choice, IN(rotation_settings, timezone), .detail = timezones},
    {"max_age", read_duration, IN(rotation_settings, max_age), .max = YEAR_MS},
    {"max_sessions", read_count, IN(rotation_settings, max_sessions), .max = INT32_MAX},
    {"drain", read_duration, IN(rotation_settings, drain), .min = ZERO_IS_A_VALUE, .max = YEAR_MS},
    {"scan", read_command, IN(rotation_settings, scan)},
    {"scan_timeout", read_duration, IN(rotation_settings, scan_timeout), .min = 1, .max = DAY_MS},
    {0},
};

const char *const permissions[] = {"auto", "allow", "deny", NULL};

static int read_durable(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *text = NULL;
    bool is_always = false;
    TRY(node_text(reader, node, field->name, &text));
    if (strcasecmp(text, "never") != 0 && read_bool(reader, node, field, &is_always) < 0)
        return reader_fail(reader, node, "durable: '%.80s' is not true, false or never", text);
    *(int *)target = strcasecmp(text, "never") == 0 ? DURABLE_NEVER : is_always ? DURABLE_ALWAYS : DURABLE_IF_ASKED;
    return 0;
}

const struct field session_fields[] = {
    {"idle", read_duration, IN(session_settings, idle), .min = 1000, .max = YEAR_MS},
    {"max_runs", read_count, IN(session_settings, max_runs), .max = INT32_MAX},
    {"max_time", read_duration, IN(session_settings, max_time), .max = YEAR_MS},
    {"max_process_time", read_duration, IN(session_settings, max_process_time), .min = 1000, .max = YEAR_MS},
    {"ports_by_host", read_bool, IN(session_settings, ports_by_host)},
    {"durable", read_durable, IN(session_settings, durable)},
    {"import", read_choice, IN(session_settings, import), .detail = permissions},
    {"checkpoint_every", read_duration, IN(session_settings, checkpoint_every), .min = 1000, .max = DAY_MS},
    {0},
};

const struct field python_fields[] = {
    {"fork_server", read_bool, IN(python_settings, fork_server)},
    {"cell_server", read_bool, IN(python_settings, cell_server)},
    {"preload", read_preload, IN(python_settings, preload), .detail = &module_rule},
    {"unload_after", read_duration, IN(python_settings, unload_after), .max = YEAR_MS},
    {0},
};
