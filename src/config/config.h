/* The config as the rest of the library reads it. Everything here lives in the config's arena and never changes
 * after loading, so a profile can share lists with the one that it extends. */
#pragma once

#include "base/arena.h"
#include "base/cron.h"
#include "base/error.h"

#include <sandpool/config.h>
#include <stdbool.h>
#include <stdint.h>

#define SANDBOX_TMP "/tmp"
#define SANDBOX_SHM "/dev/shm"

/* `items` is NULL for a list that was never set, which may mean something else than an empty one. */
struct texts {
    const char **items;
    size_t count;
};

struct language {
    const char *name;
    struct texts aliases;
    struct texts command;
    const char *extension;
    const char *module_extension; /* NULL for none */
    const char *comment;
};

/* Bytes, milliseconds and counts. The last five are rlimits, with 0 for none. */
struct limits {
    int64_t timeout, max_timeout;
    int64_t memory, millicpus, pids;
    int64_t workspace, tmp, shm;
    int64_t output;
    int64_t open_files, cpu_time, address_space, file_size, processes;
};

struct tmpfs {
    const char *path;
    int64_t size;
    bool exec;
};

struct host_mount {
    const char *source;
    const char *path;
};

enum waiver { WAIVE_MEMORY, WAIVE_SWAP, WAIVE_CPUS, WAIVE_PIDS };

struct user {
    uint32_t uid, gid; /* 0 for not set */
};

struct pool_settings {
    int64_t min, max, idle;
};

enum timezone_choice { TIMEZONE_UTC, TIMEZONE_LOCAL };

struct rotation_settings {
    struct cron schedule;
    int timezone;                  /* enum timezone_choice */
    int64_t max_age, max_sessions; /* 0 for none */
    int64_t drain;
};

struct session_settings {
    int64_t idle;
    int64_t max_runs, max_time; /* 0 for none */
};

struct python_settings {
    bool fork_server;
    struct texts preload;
};

struct profile {
    const char *name;
    const char *image;   /* NULL for the default one */
    const char *runtime; /* NULL for the engine's default */
    struct user user;
    struct texts languages; /* never set: all */
    const char *workspace;
    bool exec;
    struct limits limits;
    struct texts environment; /* NAME=value */
    struct tmpfs *tmpfs;
    size_t tmpfs_count;
    struct host_mount *mounts;
    size_t mount_count;
    unsigned waived; /* a bit for each enum waiver */
    struct pool_settings pool;
    struct rotation_settings rotation;
    struct session_settings session;
    struct python_settings python;
};

enum pull_rule { PULL_MISSING, PULL_NEVER, PULL_ALWAYS };

struct engine_settings {
    const char *host;
    const char *host_origin; /* the variable or key that set it, for messages */
    struct texts sockets;
    const char *certificates;
    int pull; /* enum pull_rule */
};

struct server_settings {
    const char *listen, *state_dir, *token_file; /* NULL when not set */
    int64_t max_sandboxes, reserve, queue, queue_timeout, drain;
};

struct sandpool_config {
    struct arena arena;
    struct engine_settings engine;
    struct server_settings server;
    struct language *languages;
    size_t language_count;
    struct profile *profiles;
    size_t profile_count;
};

DEFINE_RELEASE(sandpool_config, sandpool_config_free)

/* The defaults with `text` on top, and nothing from the environment. `name` is for messages. */
int config_parse(const char *name, const char *text, size_t size, sandpool_config **config, sandpool_error **error);

/* By name or alias, in any letter case. NULL if there is none. */
const struct language *config_language(const sandpool_config *config, const char *name);

/* These fail with a message that lists the choices. A NULL profile name is "default". */
int config_need_language(const sandpool_config *config, const char *name, const struct language **language,
                         sandpool_error **error);
int config_need_profile(const sandpool_config *config, const char *name, const struct profile **profile,
                        sandpool_error **error);

bool profile_allows(const struct profile *profile, const struct language *language);

static inline bool profile_waives(const struct profile *profile, enum waiver waiver)
{
    return profile->waived & (1U << waiver);
}

/* Every writable folder by index, or false past the last: the workspace, /tmp, /dev/shm, then the extra ones. */
bool profile_writable(const struct profile *profile, size_t index, struct tmpfs *tmpfs);

/* Whether `text` holds only what an image reference can. That also makes it safe in a URL. */
bool is_image_reference(const char *text);

/* Reads "UID" or "UID:GID". False for names, and for root's 0 in either place. */
bool parse_user(const char *text, struct user *user);
