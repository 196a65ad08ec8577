#include "sandbox/setup.h"

#include "base/text.h"
#include "egress/rules.h"
#include "wire/frame.h"

#include <inttypes.h>

#define SKELETON "/usr/share/sandpool/home"
#define PYTHON_PATH "PYTHONPATH="

enum { ADDRESS_SPACE_FOR_PYARROW = 320 << 20 };

static const char *const fixed_variables[] = {
    "HOME=" SANDBOX_HOME,
    "USER=sandbox",
    "SHELL=/bin/sh",
    "PYTHONUNBUFFERED=1",
    "PYTHONDONTWRITEBYTECODE=1",
    "MPLBACKEND=Agg",
    /* pandas loads pyarrow, whose allocator would start a thread. A process with one cannot be a fork server. */
    "JE_ARROW_MALLOC_CONF=background_thread:false",
};

/* Libraries size their thread pools by the host's cores, which on a large host is past the pids limit. */
static const char *const cpu_count_variables[] = {
    "PYTHON_CPU_COUNT",    "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",   "GOMAXPROCS",
};

/* Texts, each ended by a NUL. */
struct list {
    struct buffer texts;
    size_t count;
};

uint64_t setup_rlimit(const struct profile *profile, const struct traits *traits, enum wire_rlimit which)
{
    const struct limits *limits = &profile->limits;
    unsigned standing_in = traits->by_rlimit & ~profile->waived;
    bool counts_pids = set_holds(standing_in, WAIVE_PIDS) && (!limits->processes || limits->pids < limits->processes);
    const int64_t values[WIRE_RLIMITS] = {
        [WIRE_OPEN_FILES] = limits->open_files,
        [WIRE_CPU_SECONDS] = (limits->cpu_time + 999) / 1000,
        [WIRE_ADDRESS_SPACE] = limits->address_space,
        [WIRE_FILE_SIZE] = limits->file_size,
        [WIRE_PROCESSES] = counts_pids ? limits->pids : limits->processes,
        [WIRE_DATA_SIZE] = set_holds(standing_in, WAIVE_MEMORY) ? limits->memory : 0,
    };
    return (uint64_t)values[which];
}

/* The first entry of a name counts. */
static void add_variable(struct list *list, const char *prefix, const char *rest)
{
    size_t start = list->texts.size;
    buffer_printf(&list->texts, "%s%s%c", prefix, rest, 0);
    if (list->texts.failed)
        return;
    const char *added = list->texts.data + start;
    for (const char *each = list->texts.data; each < added; each += strlen(each) + 1) {
        if (strncmp(each, added, strcspn(added, "=") + 1) == 0) {
            buffer_truncate(&list->texts, start);
            return;
        }
    }
    list->count++;
}

/* Frees the list. */
static void list_write(struct list *list, struct buffer *out)
{
    frame_add_number(out, list->count);
    buffer_append(out, list->texts.data, list->texts.size);
    out->failed |= list->texts.failed;
    buffer_free(&list->texts);
}

static void add_proxy_variables(const struct egress_list *egress, struct list *list)
{
    static const char *const proxies[] = {"http_proxy=", "https_proxy=", "HTTP_PROXY=", "HTTPS_PROXY="};
    static const char *const own_names[] = {"localhost", "127.0.0.1", "::1"};
    char proxy[32];
    snprintf(proxy, sizeof proxy, "http://127.0.0.1:%d", WIRE_PROXY_PORT);
    for (size_t i = 0; i < COUNT(proxies); i++)
        add_variable(list, proxies[i], proxy);
    /* These mean the sandbox itself, unless the operator has listed the host's. */
    AUTO(buffer_free) struct buffer direct = {0};
    for (size_t i = 0; i < COUNT(own_names); i++)
        if (!egress_names(egress, own_names[i]))
            buffer_printf(&direct, "%s%s", direct.size ? "," : "", own_names[i]);
    list->texts.failed |= direct.failed;
    add_variable(list, "no_proxy=", buffer_text(&direct));
    add_variable(list, "NO_PROXY=", buffer_text(&direct));
    add_variable(list, "NODE_USE_ENV_PROXY=", "1");
}

static const char *home_of(const struct profile *profile)
{
    for (size_t i = profile->environment.count; i-- > 0;)
        if (text_starts_with(profile->environment.items[i], "HOME="))
            return profile->environment.items[i] + strlen("HOME=");
    return SANDBOX_HOME;
}

static void write_environment(const struct profile *profile, const struct image *image, struct buffer *out)
{
    struct list list = {0};
    for (size_t i = profile->environment.count; i-- > 0;) {
        const char *entry = profile->environment.items[i];
        if (text_starts_with(entry, PYTHON_PATH))
            add_variable(&list, PYTHON_PATH WARDEN_FILES "/python:", entry + strlen(PYTHON_PATH));
        else
            add_variable(&list, entry, "");
    }
    add_variable(&list, PYTHON_PATH, WARDEN_FILES "/python");
    AUTO(buffer_free) struct buffer path = {0};
    /* Where pip puts programs comes last, so that it cannot replace an interpreter. */
    buffer_append_text(&path, image->path.size ? image->path.data : USUAL_PATH);
    if (profile->egress.count)
        buffer_printf(&path, ":%s/.local/bin", home_of(profile));
    list.texts.failed |= path.failed;
    add_variable(&list, "PATH=", buffer_text(&path));
    if (profile->egress.count)
        add_proxy_variables(&profile->egress, &list);
    for (size_t i = 0; i < COUNT(fixed_variables); i++)
        add_variable(&list, fixed_variables[i], "");
    /* C.UTF-8 differs from C only here, and as LANG it makes each program open a dozen more files. */
    if (!memmem(buffer_text(&list.texts), list.texts.size, "LANG=", strlen("LANG=")))
        add_variable(&list, "LC_CTYPE=", "C.UTF-8");
    /* pandas loads pyarrow wherever it finds it, and the two do not fit. */
    if (profile->limits.address_space && profile->limits.address_space < ADDRESS_SPACE_FOR_PYARROW)
        add_variable(&list, "SANDPOOL_HIDE_PYARROW=", "1");
    char cpus[24];
    snprintf(cpus, sizeof cpus, "=%" PRId64, (profile->limits.millicpus + 999) / 1000);
    for (size_t i = 0; i < COUNT(cpu_count_variables); i++)
        add_variable(&list, cpu_count_variables[i], cpus);

    list_write(&list, out);
}

static void write_folders(const struct profile *profile, bool only_noexec, struct buffer *out)
{
    struct list list = {0};
    struct tmpfs tmpfs;
    for (size_t i = 0; profile_writable(profile, i, &tmpfs); i++) {
        if (only_noexec && tmpfs.exec)
            continue;
        frame_add_text(&list.texts, tmpfs.path);
        list.count++;
    }
    list_write(&list, out);
}

void setup_write(const struct profile *profile, const struct traits *traits, const struct image *image,
                 struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_SETUP);
    frame_add_text(out, profile->workspace);
    frame_add_text(out, SANDBOX_HOME);
    frame_add_text(out, SKELETON);
    write_environment(profile, image, out);

    write_folders(profile, false, out);
    write_folders(profile, true, out);
    for (enum wire_rlimit which = 0; which < WIRE_RLIMITS; which++)
        frame_add_number(out, setup_rlimit(profile, traits, which));
    frame_add_number(out, profile->egress.count > 0);
    frame_add_number(out, profile->ip_sockets);
    frame_end(out, start);
}
