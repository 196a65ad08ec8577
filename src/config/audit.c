/* The audit section. */
#include "config/schema.h"

static const char *const sync_rules[] = {
    [SYNC_PERIODIC] = "periodic", [SYNC_ALWAYS] = "always", [SYNC_NEVER] = "never", NULL};
static const char *const code_rules[] = {[CODE_FULL] = "full", [CODE_HASH] = "hash", NULL};

static const struct field alert_fields[] = {
    {"slow", read_duration, IN(alert_settings, slow), .max = DAY_MS},
    {"output", read_size, IN(alert_settings, output), .max = TIB},
    {"repeats", read_count, IN(alert_settings, repeats), .max = MOST_REPEATS},
    {0},
};

const struct field audit_fields[] = {
    {"enabled", read_bool, IN(audit_settings, enabled)},
    {"path", read_host_path, IN(audit_settings, path)},
    {"stdout", read_bool, IN(audit_settings, to_stdout)},
    {"fsync", read_choice, IN(audit_settings, sync), .detail = sync_rules},
    {"key_file", read_host_path, IN(audit_settings, key_file)},
    {"code", read_choice, IN(audit_settings, code), .detail = code_rules},
    {"output", read_bool, IN(audit_settings, output)},
    {"alerts", read_mapping, IN(audit_settings, alerts), .detail = alert_fields},
    {0},
};
