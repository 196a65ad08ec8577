/* Where a daemon is, as both it and its clients work that out. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Not under XDG_STATE_HOME or XDG_RUNTIME_DIR, which a crontab's commands would not have. */
int config_state_folder(const sandpool_config *config, struct buffer *path, sandpool_error **error);

/* Appends `name`, which lies in that folder unless it is absolute. */
int config_state_path(const sandpool_config *config, const char *name, struct buffer *path, sandpool_error **error);

/* Appends the file that holds this tenant's records, or with NULL the common one. Appends nothing if there is none. */
int config_audit_path(const sandpool_config *config, const struct tenant *tenant, struct buffer *path,
                      sandpool_error **error);

/* unix:PATH or HOST:PORT. */
int config_listen_address(const sandpool_config *config, struct buffer *address, sandpool_error **error);

/* SANDPOOL_TOKEN, else the token file's line, else nothing. */
int config_token(const sandpool_config *config, struct buffer *token, sandpool_error **error);

/* The PATH of unix:PATH or unix://PATH, or NULL for any other address. */
const char *address_socket_path(const char *address);
