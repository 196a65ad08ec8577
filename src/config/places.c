#include "config/places.h"

#include "base/environment.h"
#include "base/text.h"

#include <strings.h>

enum { MAX_TOKEN = 1024 };

int config_state_folder(const sandpool_config *config, struct buffer *path, sandpool_error **error)
{
    if (config->server.state_dir && !environment_value("SANDPOOL_STATE_DIR"))
        buffer_append_text(path, config->server.state_dir);
    else if (!user_folder("SANDPOOL_STATE_DIR", ".local/state/sandpool", path))
        return fail(error, SANDPOOL_E_INVALID, "this user has no home folder; set server.state_dir");
    return path->failed ? fail_memory(error) : 0;
}

int config_audit_path(const sandpool_config *config, const struct tenant *tenant, struct buffer *path,
                      sandpool_error **error)
{
    const char *name = tenant && tenant->audit_path ? tenant->audit_path : config->audit.path;
    return strcasecmp(name, "none") == 0 ? 0 : config_state_path(config, name, path, error);
}

int config_state_path(const sandpool_config *config, const char *name, struct buffer *path, sandpool_error **error)
{
    if (*name != '/') {
        TRY(config_state_folder(config, path, error));
        buffer_append_text(path, "/");
    }
    buffer_append_text(path, name);
    return path->failed ? fail_memory(error) : 0;
}

int config_listen_address(const sandpool_config *config, struct buffer *address, sandpool_error **error)
{
    buffer_append_text(address, config->server.listen ? config->server.listen : "unix:");
    if (!config->server.listen) {
        TRY(config_state_folder(config, address, error));
        buffer_append_text(address, "/sandpool.sock");
    }
    return address->failed ? fail_memory(error) : 0;
}

int config_token(const sandpool_config *config, struct buffer *token, sandpool_error **error)
{
    const char *file = config->server.token_file;
    if (environment_value("SANDPOOL_TOKEN"))
        buffer_append_text(token, environment_value("SANDPOOL_TOKEN"));
    else if (file && (errno = -buffer_read_file(token, file, MAX_TOKEN)))
        return fail_errno(error, "cannot read the token file %s", file);
    text_trim(token);
    for (size_t i = 0; i < token->size; i++)
        if (token->data[i] <= ' ' || token->data[i] > '~')
            return fail(error, SANDPOOL_E_INVALID,
                        "the token must be one word of ASCII, such as 'openssl rand -hex 32' prints");
    return token->failed ? fail_memory(error) : 0;
}

const char *address_socket_path(const char *address)
{
    return text_starts_with(address, "unix://") ? address + 7 : text_starts_with(address, "unix:") ? address + 5 : NULL;
}
