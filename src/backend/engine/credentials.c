#include "backend/engine/credentials.h"

#include "base/environment.h"
#include "base/files.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "config/config.h"

#include <ctype.h>
#include <sodium.h>

#define HUB "docker.io"
#define HUB_SERVER "https://index.docker.io/v1/"

enum { MAX_FILE = 1 << 20, HELPER_MS = 60000, FILES = 4 };

struct search {
    struct buffer repository; /* the image's name, with its registry in front */
    struct buffer server;     /* that registry, as Docker's client calls it */
    int cancel_fd;
    json_object *found;
};

static void search_free(struct search *search)
{
    buffer_free(&search->repository);
    buffer_free(&search->server);
    json_object_put(search->found);
}

/* Appends a registry and any path after it, with no scheme, and with one name for Docker Hub. */
static void append_plain(struct buffer *plain, const char *name)
{
    const char *scheme = strstr(name, "://");
    name = scheme ? scheme + 3 : name;
    if (text_starts_with(name, "index." HUB))
        name += strlen("index.");
    for (size_t i = 0; name[i] && !(scheme && name[i] == '/'); i++)
        buffer_append(plain, &(char){(char)tolower((unsigned char)name[i])}, 1);
}

static void aim(struct search *search, const char *image)
{
    size_t first = strcspn(image, "/");
    if (!image[first] || (strcspn(image, ".:") > first && !text_starts_with(image, "localhost/")))
        buffer_append_text(&search->repository, HUB "/");
    append_plain(&search->repository, image);
    const char *name = buffer_text(&search->repository);
    buffer_truncate(&search->repository, (size_t)(path_leaf(name) - name) + strcspn(path_leaf(name), ":@"));
    if (text_starts_with(name, HUB "/"))
        buffer_append_text(&search->server, HUB_SERVER);
    else
        buffer_append(&search->server, name, strcspn(name, "/"));
}

/* Podman's keys may name a part of a registry, and the longest counts. */
static json_object *entry_for(const struct search *search, json_object *entries)
{
    json_object *best = NULL;
    size_t longest = 0;
    if (!entries)
        return NULL;
    json_object_object_foreach (entries, key, entry) {
        AUTO(buffer_free) struct buffer plain = {0};
        append_plain(&plain, key);
        while (plain.size > 0 && plain.data[plain.size - 1] == '/')
            buffer_truncate(&plain, plain.size - 1);
        if (plain.size > longest && path_is_under(buffer_text(&search->repository), plain.data)) {
            best = entry;
            longest = plain.size;
        }
    }
    return best;
}

static void keep(struct search *search, const char *user, const char *secret)
{
    bool is_token = text_equal(user, "<token>");
    if (!(search->found = json_object_new_object()))
        return;
    json_object_object_add(search->found, "serveraddress", json_object_new_string(buffer_text(&search->server)));
    json_object_object_add(search->found, is_token ? "identitytoken" : "password", json_object_new_string(secret));
    if (!is_token)
        json_object_object_add(search->found, "username", json_object_new_string(user));
}

static int ask_helper(struct search *search, const char *helper, const char *file, sandpool_error **error)
{
    if (!is_name(helper))
        return fail(error, SANDPOOL_E_INVALID, "%s: '%.80s' is not a credential helper's name", file, helper);
    char program[96];
    snprintf(program, sizeof program, "docker-credential-%s", helper);
    AUTO(buffer_free) struct buffer output = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    const struct errand errand = {(const char *[]){program, "get", NULL}, buffer_text(&search->server), HELPER_MS,
                                  .cancel_fd = search->cancel_fd};
    int code = process_run(&errand, &output, &cause);
    if (code < 0)
        return fail(error, (sandpool_code)code, "%s; %s names that credential helper, so put it on this process's PATH",
                    sandpool_error_message(cause), file);
    /* A helper fails for a registry that it has nothing for, and the image may be public. */
    AUTO(json_object_put_p) json_object *answer = code == 0 ? json_tokener_parse(buffer_text(&output)) : NULL;
    if (*json_member_text(answer, "Secret"))
        keep(search, json_member_text(answer, "Username"), json_member_text(answer, "Secret"));
    return 0;
}

static int read_entry(struct search *search, json_object *entry, const char *file, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer pair = {0};
    if (*json_member_text(entry, "identitytoken")) {
        keep(search, "<token>", json_member_text(entry, "identitytoken"));
    } else if (*json_member_text(entry, "auth")) {
        char *colon = json_decode_base64(json_member(entry, "auth", json_type_string), &pair)
                          ? strchr(buffer_text(&pair), ':')
                          : NULL;
        if (!colon)
            return fail(error, SANDPOOL_E_INVALID, "%s: the 'auth' of %s is not USER:PASSWORD in base64; log in again",
                        file, buffer_text(&search->server));
        *colon = '\0';
        keep(search, pair.data, colon + 1);
    } else if (*json_member_text(entry, "password")) {
        keep(search, json_member_text(entry, "username"), json_member_text(entry, "password"));
    }
    return 0;
}

static int search_file(struct search *search, const char *file, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    errno = -buffer_read_file(&text, file, MAX_FILE);
    /* A service often has a home folder that it may not enter. */
    if (errno && access(file, F_OK) == 0)
        return fail_errno(error, "cannot read the registry log-ins in %s", file);
    text_trim(&text);
    AUTO(buffer_free) struct buffer fault = {0};
    AUTO(json_object_put_p) json_object *logins = json_read(buffer_text(&text), &fault);
    if (text.size > 0 && !json_object_is_type(logins, json_type_object))
        return fail(error, SANDPOOL_E_INVALID, "%s is not a JSON object%s%s; mend it, or remove it and log in again",
                    file, fault.size ? ": " : "", buffer_text(&fault));
    json_object *own = entry_for(search, json_member(logins, "credHelpers", json_type_object));
    const char *helper = own ? json_object_get_string(own) : json_member_text(logins, "credsStore");
    json_object *entry = entry_for(search, json_member(logins, "auths", json_type_object));
    /* A log-in through the store leaves an empty entry. */
    if (*helper && (own || entry))
        TRY(ask_helper(search, helper, file, error));
    return search->found ? 0 : read_entry(search, entry, file, error);
}

/* In Podman's order, which ends with Docker's. */
static void name_file(int index, struct buffer *path)
{
    if (index == 0 && environment_value("REGISTRY_AUTH_FILE"))
        buffer_append_text(path, environment_value("REGISTRY_AUTH_FILE"));
    else if (index == 1 && environment_value("XDG_RUNTIME_DIR"))
        buffer_printf(path, "%s/containers/auth.json", environment_value("XDG_RUNTIME_DIR"));
    else if (index == 1)
        buffer_printf(path, "/run/containers/%u/auth.json", getuid());
    else if (index == 2 && user_folder("XDG_CONFIG_HOME", ".config", path))
        buffer_append_text(path, "/containers/auth.json");
    else if (index == 3 && user_folder("DOCKER_CONFIG", ".docker", path))
        buffer_append_text(path, "/config.json");
}

int credentials_header(const char *image, enum credentials_use use, int cancel_fd, struct buffer *header,
                       sandpool_error **error)
{
    AUTO(search_free) struct search search = {.cancel_fd = cancel_fd};
    aim(&search, image);
    for (int i = 0; i < FILES && !search.found; i++) {
        AUTO(buffer_free) struct buffer path = {0};
        name_file(i, &path);
        if (path.size > 0)
            TRY(search_file(&search, path.data, error));
    }
    if (!search.found)
        return 0;
    AUTO(buffer_free) struct buffer json = {0};
    const char *login = json_object_to_json_string_ext(search.found, JSON_C_TO_STRING_PLAIN);
    if (use == CREDENTIALS_FOR_BUILD)
        buffer_printf(&json, "{\"%s\":%s}", buffer_text(&search.server), login);
    else
        buffer_append_text(&json, login);
    size_t size = sodium_base64_encoded_len(json.size, sodium_base64_VARIANT_URLSAFE);
    buffer_append_text(header, use == CREDENTIALS_FOR_BUILD ? "X-Registry-Config: " : "X-Registry-Auth: ");
    char *room = buffer_reserve(header, size);
    if (!room || json.failed)
        return fail_memory(error);
    sodium_bin2base64(room, size, (const uint8_t *)json.data, json.size, sodium_base64_VARIANT_URLSAFE);
    buffer_commit(header, size - 1);
    return 0;
}
