/* A back end starts wardens and hands over their byte streams. Nothing outside one knows its engine.
 * Every operation may be called from several threads, though a link serves one at a time. */
#pragma once

#include "base/buffer.h"
#include "base/watch.h"
#include "config/config.h"

#include <stdatomic.h>
#include <sys/types.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define INSTANCE_LABEL "sandpool.instance"
#define EXECUTOR_NAME "sandpool-executor"

#define DELEGATION_REMEDY \
    "without root, systemd must delegate the cgroup controllers: as root, write the two lines '[Service]' and " \
    "'Delegate=cpu memory pids' to /etc/systemd/system/user@.service.d/delegate.conf, run 'systemctl daemon-reload', " \
    "and 'systemctl restart user@UID' with this user's id"

/* What a profile's sandboxes start from. Start with a zeroed one. */
struct image {
    struct buffer name;    /* for messages */
    struct buffer id;      /* differs whenever the contents do */
    struct buffer path;    /* its PATH; may be empty */
    struct buffer volumes; /* folders that it asks to have writable, each ended by a NUL */
    time_t created;        /* 0 if unknown */
    bool has_healthcheck;
    struct user user; /* zero unless it names one by number */
};

void image_free(struct image *image);

/* Replaces `copy`, which is left empty if memory runs out. */
void image_copy(const struct image *image, struct image *copy);

/* Whom the code runs as. */
struct user sandbox_user(const struct profile *profile, const struct image *image);

bool sandbox_is_gvisor(const struct profile *profile);

struct build_order {
    const struct buffer *context; /* a tar with a Dockerfile */
    const char *base;             /* its BASE argument */
    const char *sources;          /* for the label sandpool.sources */
    bool pull, no_cache;
};

/* Other ways to ask an engine for the same walls. */
enum workaround {
    WORKAROUND_WARDEN_BARS_PRIVILEGES = 1 << 0, /* only the warden sets no-new-privileges, and not the engine too */
    WORKAROUND_READ_ONLY_CGROUP = 1 << 1,
};

/* How a sandbox differs from a plain container. The sets have a bit for each enum waiver. */
struct traits {
    unsigned proved;      /* limits that do not show inside, and that the back end has checked from outside */
    unsigned by_rlimit;   /* memory or pids, where an rlimit on each block stands in for the cgroup */
    unsigned waived;      /* limits that the operator does without in every profile */
    bool is_child;        /* of this process, and so may have inherited its namespaces */
    bool is_gvisor;       /* code can kill the warden there, so it serves one session */
    bool has_interface;   /* to a network, so it needs a fence, or a profile without IP sockets */
    bool is_fenced;       /* the sandbox tried to connect out, and could not: see network_test.h */
    bool has_plain_tmpfs; /* without nosuid and nodev, for which no-new-privileges and no capabilities stand in */
    bool is_stand_in;     /* a thread of ours speaks for a provider, in a warden's place: see offload/stand_in.h */
    unsigned untried_workarounds; /* those that its back end has, and did not use for it */
};

/* One warden's stdin and stdout. Back ends embed this as their first member. */
struct link {
    const struct link_ops *ops;
    int fd;        /* to poll, once receive or send has given 0 */
    char name[72]; /* the sandbox's, as its engine shows it */
    struct traits traits;
    bool is_at_rest; /* no code runs in it, so destroying it may wait for the engine's sake */
};

struct link_ops {
    /* Neither blocks. They give a count, 0 for "not now", or -1 once the stream has ended.
     * What a send did not take must come first in the next. */
    ssize_t (*receive)(struct link *link, char *bytes, size_t size);
    ssize_t (*send)(struct link *link, const char *bytes, size_t size);

    /* What the warden or the engine said beside the stream, or "". It is untrusted. This may ask the engine. */
    const char *(*last_words)(struct link *link);

    /* Returns once the sandbox is gone, or the engine cannot be reached. Frees the link. */
    void (*destroy)(struct link *link);
};

/* For AUTO. */
static inline void link_destroy_p(struct link **link)
{
    if (*link)
        (*link)->ops->destroy(*link);
}

struct link_name {
    char text[32];
};

struct link_name link_name_random(void);

/* For a link whose descriptor is a socket that carries the bare stream. */
ssize_t link_socket_receive(struct link *link, char *bytes, size_t size);
ssize_t link_socket_send(struct link *link, const char *bytes, size_t size);

/* For last_words: appends as much as is worth keeping. */
void link_keep_words(struct buffer *kept, const char *words, size_t size);

/* One of the daemons that stand behind the same address. */
struct peer {
    char name[256];
    char host[INET6_ADDRSTRLEN];
    bool is_ready; /* for new sessions */
};

struct backend {
    const struct backend_ops *ops;
    const char *own_name;    /* among its peers; NULL where it has none */
    atomic_uint workarounds; /* for every later start; the pool adds to them as starts fail */
};

struct backend_ops {
    /* Finds the profile's image, and fetches it where the rule allows. */
    int (*find_image)(struct backend *backend, const struct profile *profile, enum pull_rule rule,
                      const struct watch *watch, struct image *image, sandpool_error **error);

    /* Starts a warden inside the profile's walls, and proves those that cannot be seen from inside.
     * Gives SANDPOOL_E_NOT_FOUND if the image has gone since it was found. */
    int (*start)(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error);

    /* Removes the sandboxes that an earlier process left under this instance. Only before the first start.
     * NULL where a sandbox ends with its stream, and nothing else keeps a record of it. */
    int (*sweep)(struct backend *backend, sandpool_error **error);

    /* Appends what runs the sandboxes, and its version. The text is untrusted. */
    int (*describe)(struct backend *backend, struct buffer *text, sandpool_error **error);

    /* Makes an image with no name, and appends its id. These two are NULL where a back end keeps no images. */
    int (*build_image)(struct backend *backend, const struct build_order *order, const struct watch *watch,
                       struct buffer *id, sandpool_error **error);
    int (*tag_image)(struct backend *backend, const char *id, const char *repository, const char *tag,
                     sandpool_error **error);

    /* Every link must have been destroyed. */
    void (*close)(struct backend *backend);

    /* Appends a struct peer for each, this one perhaps among them. Unless `fresh`, the list may be a little old.
     * Only for a back end with a name of its own. */
    int (*list_peers)(struct backend *backend, bool fresh, struct buffer *peers, sandpool_error **error);
};

/* Connects to the back end that the config names. Its sandboxes are labelled with `instance`. */
int backend_open(const sandpool_config *config, const char *instance, int cancel_fd, struct backend **backend,
                 sandpool_error **error);
