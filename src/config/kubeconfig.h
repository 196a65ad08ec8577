/* What a kubeconfig says of its current context. */
#pragma once

#include "config/config.h"

/* Start with a zeroed one. What the files leave out is NULL. Paths are usable from anywhere. */
struct kubeconfig {
    struct arena arena;
    const char *context, *cluster, *user, *namespace;
    const char *server;
    const char *authority_file, *authority_data; /* each _data is base64 */
    const char *certificate_file, *certificate_data;
    const char *key_file, *key_data;
    const char *token, *token_file;
    const char **plugin; /* a command that prints an ExecCredential, ended by NULL */
};

/* `paths` is as in KUBECONFIG: joined by colons, and the first file to have an entry wins. */
int kubeconfig_load(const char *paths, struct kubeconfig *kubeconfig, sandpool_error **error);
void kubeconfig_free(struct kubeconfig *kubeconfig);
