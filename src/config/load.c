/* Where a config comes from: which file, and which environment variables beat it. */
#include "base/buffer.h"
#include "base/environment.h"
#include "base/text.h"
#include "config/reader.h"

#define SYSTEM_FILE "/etc/sandpool/sandpool.yaml"

enum { MAX_FILE_BYTES = 1 << 20 };

/* Only a file that is surely absent is passed over: one that cannot be read may hold tighter limits. */
static bool may_exist(const char *path)
{
    return access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

static const char *find_file(struct buffer *own)
{
    if (environment_value("SANDPOOL_CONFIG"))
        return environment_value("SANDPOOL_CONFIG");
    if (user_folder("XDG_CONFIG_HOME", ".config", own)) {
        buffer_append_text(own, "/sandpool/sandpool.yaml");
        if (access(buffer_text(own), F_OK) == 0)
            return own->data;
    }
    return may_exist(SYSTEM_FILE) ? SYSTEM_FILE : NULL;
}

static int apply_environment(sandpool_config *config, sandpool_error **error)
{
    static const char *const weakest_first[] = {"CONTAINER_HOST", "DOCKER_HOST"};
    for (size_t i = 0; i < COUNT(weakest_first); i++) {
        const char *host = environment_value(weakest_first[i]);
        if (!host)
            continue;
        config->engine.host_origin = weakest_first[i];
        if (!(config->engine.host = arena_text(&config->arena, host)))
            return fail_memory(error);
    }
    const char *image = environment_value("SANDPOOL_IMAGE");
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (image && sandpool_config_set_image(config, image, &cause) < 0)
        return fail(error, sandpool_error_code(cause), "SANDPOOL_IMAGE: %s", sandpool_error_message(cause));
    return 0;
}

/* A NULL path is an empty file. */
static int read_whole(const char *path, struct buffer *text, sandpool_error **error)
{
    errno = path ? -buffer_read_file(text, path, MAX_FILE_BYTES) : 0;
    if (errno == EFBIG)
        return fail(error, SANDPOOL_E_LIMIT, "%s is larger than 1 MiB, the limit for a config file", path);
    return errno ? fail_errno(error, "cannot read the config file %s", path) : 0;
}

static int read_token_file(struct reader *reader, const yaml_node_t *root)
{
    const yaml_node_t *server = node_member(reader, root, "server");
    const yaml_node_t *file = server ? node_member(reader, server, "token_file") : NULL;
    return file
               ? read_host_path(reader, file, &(struct field){.name = "token_file"}, &reader->config->server.token_file)
               : 0;
}

int config_load_token_file(const char *path, sandpool_config **config, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer own_path = {0};
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(sandpool_config_free_p) sandpool_config *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_memory(error);
    path = path ? path : find_file(&own_path);
    TRY(read_whole(path, &text, error));
    TRY(reader_run((struct reader){path ? path : "", .config = loaded, .error = error}, buffer_text(&text), text.size,
                   read_token_file));
    *config = TAKE(loaded);
    return 0;
}

int sandpool_config_load(const char *path, sandpool_config **config, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer own_path = {0};
    AUTO(buffer_free) struct buffer text = {0};
    const char *given = path;
    path = path ? path : find_file(&own_path);
    TRY(read_whole(path, &text, error));

    AUTO(sandpool_config_free_p) sandpool_config *loaded = NULL;
    TRY(config_parse(path ? path : "", buffer_text(&text), text.size, &loaded, error));
    /* The system's file names the service's state folder, and the host's other users keep their own. */
    const char *state = loaded->server.state_dir;
    if (!given && path && text_equal(path, SYSTEM_FILE) && state && access(state, X_OK) < 0 && errno == EACCES)
        loaded->server.state_dir = NULL;
    TRY(apply_environment(loaded, error));
    *config = TAKE(loaded);
    return 0;
}
