#include "base/units.h"
#include "doctor/doctor.h"
#include "sandbox/sandbox.h"

#include <string.h>

#define KERNEL_REMEDY "use a kernel, a runtime and a seccomp profile that let the warden do its work"
#define CGROUP_REMEDY "the limit is set but does not hold; check the kernel's cgroup controller, and the runtime"

enum { PROBE_MS = 30000, SHORT_TIMEOUT_MS = 200, MOST_SAID = 200, NO_WAIVER = -1 };

struct probe {
    const char *name;
    enum wall wall; /* WALLS for none that the warden sees */
    int waiver;
    int64_t limit;
    int64_t most; /* a larger limit is not tried, since a missing wall would then cost the host too much; 0 for any */
    const char *remedy;
};

struct examination {
    const struct doctor *doctor;
    const struct profile *profile;
    struct sandbox *sandbox;
    struct observation seen;
    struct buffer said; /* by the last probe */
};

static void examination_free(struct examination *examination)
{
    sandbox_destroy(examination->sandbox);
    observation_free(&examination->seen);
    buffer_free(&examination->said);
}

static void listen_to_probe(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    (void)stream;
    struct buffer *said = context;
    buffer_append(said, bytes, said->size + size <= MOST_SAID ? size : 0);
}

/* Gives whether the wall held. */
static int run_probe(struct examination *examination, const char *name, int64_t limit, sandpool_error **error)
{
    bool must_time_out = strcmp(name, "timeout") == 0;
    struct quantity number = show_count(limit);
    const struct execution execution = {
        .command = &(struct texts){(const char *[]){WIRE_PROBE, name, number.text}, 3},
        .path = WIRE_UNNAMED_BLOCK "probe",
        .source = "",
        .timeout_ms = must_time_out ? limit : PROBE_MS,
        .cancel_fd = -1,
        .output = listen_to_probe,
        .context = &examination->said,
    };
    struct outcome outcome;
    buffer_truncate(&examination->said, 0);
    int executed = sandbox_execute(examination->sandbox, &execution, &outcome, error);
    if (executed == SANDPOOL_E_SANDBOX && examination->seen.traits.is_gvisor && strcmp(name, "memory") == 0) {
        sandpool_error_free(TAKE(*error));
        buffer_printf(&examination->said, "the whole sandbox ended on the way past %s", show_size(limit).text);
        return true;
    }
    TRY(executed);
    if (examination->said.size > 0 || (outcome.ending == ENDING_EXITED && outcome.value == 0))
        return outcome.ending == ENDING_EXITED && outcome.value == 0;
    if (must_time_out && outcome.ending == ENDING_TIMED_OUT)
        buffer_printf(&examination->said, "a sleeping block was ended after %s", show_duration(limit).text);
    else if (strcmp(name, "memory") == 0 && outcome.killed_for_memory)
        buffer_printf(&examination->said, "was killed on its way past %s", show_size(limit).text);
    else
        return fail(error, SANDPOOL_E_SANDBOX,
                    "the probe did not finish; check the profile's limits and the host's load");
    return true;
}

static int try_scrub(struct examination *examination, sandpool_error **error)
{
    int left = run_probe(examination, "leave", 0, error);
    if (left <= 0)
        return left;
    sandbox_begin_scrub(examination->sandbox);
    if (sandbox_await_scrub(examination->sandbox))
        return run_probe(examination, "look", 0, error);
    buffer_printf(&examination->said, "no sandbox can be reused: %s",
                  *examination->sandbox->doubt ? examination->sandbox->doubt : "it was lost");
    return false;
}

static void examine(struct examination *examination, const struct probe *probe)
{
    const struct profile *profile = examination->profile;
    struct finding finding = {profile->name, probe->name, GRADE_OK, "is set; it is too large to try", NULL};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    bool is_scrub = strcmp(probe->name, "scrub") == 0;
    if (probe->wall != WALLS)
        wall_check(probe->wall, profile, &examination->seen, &error);
    if (probe->waiver != NO_WAIVER && observation_waives(&examination->seen, profile, (enum waiver)probe->waiver)) {
        finding.grade = GRADE_WAIVED;
        finding.detail = profile_waives(profile, (enum waiver)probe->waiver) ? "the profile does without it"
                                                                             : "engine.limits does without it";
    } else if (probe->wall == WALL_WARDEN && examination->seen.traits.is_gvisor) {
        finding.grade = GRADE_WARN;
        finding.detail = "gVisor lets code kill the warden or speak for it, within its own session";
        finding.remedy = "trust a result's status no more than its output";
    } else if (is_scrub && sandbox_most_sessions(examination->sandbox) == 1) {
        finding.detail = "each sandbox serves one session";
    } else if (probe->wall == WALL_NETWORK && examination->seen.traits.is_fenced) {
        finding.detail = "could not reach sandpool's listener, which an unfenced sandbox reached";
    } else if (probe->wall == WALL_RLIMITS) {
        finding.detail = "are set";
    } else if (!error && (!probe->most || probe->limit <= probe->most)) {
        const char *name = probe->wall == WALL_NETWORK && !profile->ip_sockets ? "ip_sockets" : probe->name;
        int held = is_scrub ? try_scrub(examination, &error) : run_probe(examination, name, probe->limit, &error);
        finding = (struct finding){profile->name, probe->name, held ? GRADE_OK : GRADE_FAIL,
                                   buffer_text(&examination->said), held ? NULL : probe->remedy};
    }
    if (error)
        doctor_report_error(examination->doctor, profile->name, probe->name, error);
    else
        examination->doctor->found(examination->doctor->context, &finding);
}

int doctor_probe(const struct doctor *doctor, struct backend *backend, const struct profile *profile,
                 const struct image *image)
{
    const struct limits *limits = &profile->limits;
    /* Memory comes after the scrub, which rightly distrusts a sandbox where something was killed for it. */
    const struct probe probes[] = {
        {"identity", WALL_IDENTITY, NO_WAIVER, .remedy = ENGINE_REMEDY},
        {"capabilities", WALL_CAPABILITIES, NO_WAIVER, .remedy = ENGINE_REMEDY},
        {"root_fs", WALL_ROOT, NO_WAIVER, .remedy = ENGINE_REMEDY},
        {"network", WALL_NETWORK, NO_WAIVER, .remedy = ENGINE_REMEDY},
        {"rlimits", WALL_RLIMITS, NO_WAIVER, .remedy = ENGINE_REMEDY},
        {"pids", WALL_PIDS, WAIVE_PIDS, limits->pids, 1024, CGROUP_REMEDY},
        {"cpu", WALL_CPU, WAIVE_CPUS, limits->millicpus, 8000, CGROUP_REMEDY},
        {"disk", WALL_DISK, NO_WAIVER, limits->workspace, 0, ENGINE_REMEDY},
        {"timeout", WALL_SIGNALS, NO_WAIVER, SHORT_TIMEOUT_MS, 0, KERNEL_REMEDY},
        {"warden", WALL_WARDEN, NO_WAIVER, .remedy = KERNEL_REMEDY},
        {"scrub", WALLS, NO_WAIVER, .remedy = KERNEL_REMEDY ", or set rotation.max_sessions to 1"},
        {"memory", WALL_MEMORY, WAIVE_MEMORY, limits->memory, INT64_C(2) << 30, CGROUP_REMEDY},
    };
    AUTO(examination_free) struct examination examination = {doctor, .profile = profile};
    for (size_t i = 0; i < COUNT(probes); i++) {
        AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
        if (examination.sandbox && examination.sandbox->conversation.broken) {
            sandbox_destroy(TAKE(examination.sandbox));
            observation_free(&examination.seen);
        }
        if (!examination.sandbox &&
            sandbox_start_for_probes(backend, profile, image, &examination.seen, &examination.sandbox, &error) < 0) {
            bool saw_walls = sandpool_error_code(error) == SANDPOOL_E_WALL && examination.seen.mounts.size > 0 &&
                             wall_check(WALL_RUNTIME, profile, &examination.seen, NULL) == 0;
            for (size_t j = 0; saw_walls && j < COUNT(probes); j++)
                if (probes[j].wall != WALLS && wall_check(probes[j].wall, profile, &examination.seen, &error) < 0)
                    doctor_report_error(doctor, profile->name, probes[j].name, error);
            if (!saw_walls)
                doctor_report_error(doctor, profile->name, "start", error);
            return -1;
        }
        examine(&examination, &probes[i]);
    }
    return observation_cgroup_version(&examination.seen);
}
