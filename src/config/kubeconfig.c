#include "config/kubeconfig.h"

#include "base/files.h"
#include "base/text.h"
#include "config/schema.h"

#include <strings.h>

enum { MAX_FILE_BYTES = 16 << 20 };

enum key_kind { KEY_TEXT, KEY_PATH, KEY_REFUSED };

static const struct {
    const char *section, *name;
    size_t offset;
    enum key_kind kind;
} keys[] = {
    {"context", "cluster", IN(kubeconfig, cluster)},
    {"context", "user", IN(kubeconfig, user)},
    {"context", "namespace", IN(kubeconfig, namespace)},
    {"cluster", "server", IN(kubeconfig, server)},
    {"cluster", "certificate-authority", IN(kubeconfig, authority_file), KEY_PATH},
    {"cluster", "certificate-authority-data", IN(kubeconfig, authority_data)},
    {"cluster", "insecure-skip-tls-verify", .kind = KEY_REFUSED},
    {"cluster", "tls-server-name", .kind = KEY_REFUSED},
    {"cluster", "proxy-url", .kind = KEY_REFUSED},
    {"user", "client-certificate", IN(kubeconfig, certificate_file), KEY_PATH},
    {"user", "client-certificate-data", IN(kubeconfig, certificate_data)},
    {"user", "client-key", IN(kubeconfig, key_file), KEY_PATH},
    {"user", "client-key-data", IN(kubeconfig, key_data)},
    {"user", "token", IN(kubeconfig, token)},
    {"user", "tokenFile", IN(kubeconfig, token_file), KEY_PATH},
    {"user", "auth-provider", .kind = KEY_REFUSED},
    {"user", "username", .kind = KEY_REFUSED},
    {"user", "as", .kind = KEY_REFUSED},
};

/* One pass over the files. */
struct search {
    struct kubeconfig *kubeconfig;
    const char *section, *name;
    bool found;
};

/* A member's text, or "". */
static const char *text_at(struct reader *reader, const yaml_node_t *mapping, const char *key)
{
    const yaml_node_t *node = node_member(reader, mapping, key);
    return node && node->type == YAML_SCALAR_NODE && !node_is_null(node) ? (const char *)node->data.scalar.value : "";
}

static const yaml_node_t *item_at(struct reader *reader, const yaml_node_t *mapping, const char *key, size_t index)
{
    const yaml_node_t *list = node_member(reader, mapping, key);
    return list && list->type == YAML_SEQUENCE_NODE ? node_item(reader, list, index) : NULL;
}

/* A relative path starts at the file that holds it. With "" for that file, it stays as it is. */
static void append_path(const char *file, const char *path, struct buffer *text)
{
    buffer_printf(text, "%.*s%s", *path == '/' ? 0 : (int)(path_leaf(file) - file), file, path);
}

static int read_plugin(struct reader *reader, const yaml_node_t *exec, struct kubeconfig *kubeconfig)
{
    AUTO(buffer_free) struct buffer words = {0};
    const char *command = text_at(reader, exec, "command");
    const yaml_node_t *item = NULL;
    if (!*command || strchr(command, '='))
        return reader_fail(reader, exec, "'exec' needs a command, with no '=' in its name");
    buffer_printf(&words,
                  "env%cKUBERNETES_EXEC_INFO={\"kind\":\"ExecCredential\",\"apiVersion\":\"%s\","
                  "\"spec\":{\"interactive\":false}}%c",
                  0, text_at(reader, exec, "apiVersion"), 0);
    for (size_t i = 0; (item = item_at(reader, exec, "env", i)); i++)
        buffer_printf(&words, "%s=%s%c", text_at(reader, item, "name"), text_at(reader, item, "value"), 0);
    append_path(strchr(command, '/') ? reader->file : "", command, &words);
    buffer_append(&words, "", 1);
    for (size_t i = 0; (item = item_at(reader, exec, "args", i)); i++) {
        const char *word = NULL;
        TRY(node_text(reader, item, "args", &word));
        buffer_append(&words, word, strlen(word) + 1);
    }
    kubeconfig->plugin = words.failed ? NULL : arena_split(&kubeconfig->arena, words.data, words.size);
    return kubeconfig->plugin ? 0 : fail_memory(reader->error);
}

static int read_entry(struct reader *reader, const yaml_node_t *entry, const struct search *search)
{
    for (size_t i = 0; i < COUNT(keys); i++) {
        const yaml_node_t *node = node_member(reader, entry, keys[i].name);
        const char *text = text_at(reader, entry, keys[i].name);
        if (!text_equal(keys[i].section, search->section) || !node || (node->type == YAML_SCALAR_NODE && !*text))
            continue;
        if (keys[i].kind == KEY_REFUSED && strcasecmp(text, "false") == 0)
            continue;
        if (keys[i].kind == KEY_REFUSED)
            return reader_fail(reader, node,
                               "sandpool does not take '%s'; give the server's own address and authority, and a token, "
                               "a client certificate or 'exec'",
                               keys[i].name);
        AUTO(buffer_free) struct buffer value = {0};
        TRY(node_text(reader, node, keys[i].name, &text));
        append_path(keys[i].kind == KEY_PATH ? reader->file : "", text, &value);
        const char **target = (void *)((char *)search->kubeconfig + keys[i].offset);
        if (value.failed || !(*target = arena_text(&search->kubeconfig->arena, value.data)))
            return fail_memory(reader->error);
    }
    const yaml_node_t *exec = node_member(reader, entry, "exec");
    return exec && text_equal(search->section, "user") ? read_plugin(reader, exec, search->kubeconfig) : 0;
}

static int read_section(struct reader *reader, const yaml_node_t *root)
{
    struct search *search = reader->context;
    char list[16];
    snprintf(list, sizeof list, "%ss", search->section);
    const yaml_node_t *item = NULL;
    for (size_t i = 0; (item = item_at(reader, root, list, i)); i++) {
        const yaml_node_t *entry = node_member(reader, item, search->section);
        if ((search->found = entry && text_equal(text_at(reader, item, "name"), search->name)))
            return read_entry(reader, entry, search);
    }
    return 0;
}

static int read_current(struct reader *reader, const yaml_node_t *root)
{
    struct search *search = reader->context;
    search->kubeconfig->context = arena_text(&search->kubeconfig->arena, text_at(reader, root, search->section));
    if (!search->kubeconfig->context)
        return fail_memory(reader->error);
    search->found = *search->kubeconfig->context;
    return 0;
}

static int search_files(const char *paths, root_reader *read, struct search search, sandpool_error **error)
{
    AUTO(free_p) char *copy = strdup(paths);
    if (!copy)
        return fail_memory(error);
    for (char *rest = copy, *path = NULL; !search.found && (path = strsep(&rest, ":"));) {
        AUTO(buffer_free) struct buffer text = {0};
        errno = -buffer_read_file(&text, path, MAX_FILE_BYTES);
        if (errno && !(errno == ENOENT && strchr(paths, ':')))
            return fail_errno(error, "cannot read the kubeconfig %s", path);
        TRY(reader_run((struct reader){path, .context = &search, .error = error}, buffer_text(&text), text.size, read));
    }
    return search.found ? 0
                        : fail(error, SANDPOOL_E_INVALID, "the kubeconfig %s has no %s%s%.200s; see 'kubectl config'",
                               paths, search.section, *search.name ? " named " : "", search.name);
}

int kubeconfig_load(const char *paths, struct kubeconfig *kubeconfig, sandpool_error **error)
{
    TRY(search_files(paths, read_current, (struct search){kubeconfig, "current-context", .name = ""}, error));
    TRY(search_files(paths, read_section, (struct search){kubeconfig, "context", .name = kubeconfig->context}, error));
    const char *cluster = kubeconfig->cluster ? kubeconfig->cluster : "";
    TRY(search_files(paths, read_section, (struct search){kubeconfig, "cluster", .name = cluster}, error));
    if (kubeconfig->user)
        TRY(search_files(paths, read_section, (struct search){kubeconfig, "user", .name = kubeconfig->user}, error));
    if (!kubeconfig->server)
        return fail(error, SANDPOOL_E_INVALID, "the cluster '%.200s' of the kubeconfig %s has no server", cluster,
                    paths);
    return 0;
}

void kubeconfig_free(struct kubeconfig *kubeconfig)
{
    arena_free(&kubeconfig->arena);
}
