/* E2B's control plane. What it calls a sandbox is a keyed session, and its template is a profile. */
#include "front/e2b/sandboxes.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "cluster/routing.h"
#include "front/api/files.h"
#include "front/api/run_body.h"
#include "front/e2b/errors.h"
#include "front/e2b/listing.h"
#include "front/e2b/routes.h"
#include "http/answer.h"
#include "run/surroundings.h"
#include "session/durable.h"
#include "session/sessions.h"
#include "session/snapshots.h"
#include "session/usage.h"

#include <poll.h>
#include <sandpool/session.h>
#include <sys/param.h>

/* With no domain, a client would call E2B's own. No name under this one ever resolves. */
#define NO_DOMAIN "sandpool.invalid"

enum { USUAL_LIFE_S = 300, MOST_DESCRIPTION = 64 << 10, CPU_SAMPLE_MS = 100 };

struct description {
    const struct call *call;
    const char *key;
    struct json_writer *json;
};

static bool put_detail(void *context, const struct keyed_facts *facts)
{
    const struct description *description = context;
    const char *domain = description->call->config->server.sandbox_domain;
    struct json_writer *json = description->json;
    json_open(json, description->key, '{');
    e2b_put_sandbox(facts, json);
    json_put_text(json, "domain", domain ? domain : NO_DOMAIN);
    json_put_text(json, "envdAccessToken", facts->access.text);
    json_put_text(json, "trafficAccessToken", facts->traffic.text);
    json_put_bool(json, "allowInternetAccess", facts->profile->egress.count > 0);
    json_close(json, '}');
    return true;
}

int e2b_put_detail(const struct call *call, const char *id, const char *key, struct json_writer *json,
                   sandpool_error **error)
{
    struct caller caller = call_caller(call);
    caller.session = id;
    return keyed_describe(&caller, put_detail, &(struct description){call, key, json}, error);
}

static int answer_detail(struct call *call, unsigned status, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(e2b_put_detail(call, call->session, NULL, &document.json, error));
    return answer_end(call, status, &document, error);
}

static int refuse_unimplemented(struct call *call, const char *what, sandpool_error **error)
{
    call->refusal = MHD_HTTP_NOT_IMPLEMENTED;
    return fail(error, SANDPOOL_E_INVALID, "sandpool does not have %s; docs/e2b.md lists what it has", what);
}

int e2b_read_life(struct call *call, int64_t *life_ms, sandpool_error **error)
{
    json_object *given = NULL;
    TRY(body_end(&call->body, error));
    json_object_object_get_ex(call->body.value, "timeout", &given);
    double seconds = given ? json_object_get_double(given) : USUAL_LIFE_S;
    if (!(seconds >= 0) ||
        (given && !json_object_is_type(given, json_type_int) && !json_object_is_type(given, json_type_double)))
        return fail(error, SANDPOOL_E_INVALID, "'timeout' is a number of seconds, from 0");
    *life_ms = (int64_t)(MIN(seconds, 1e12) * 1000);
    return 0;
}

static bool has_items(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return json_object_is_type(value, json_type_object)  ? json_object_object_length(value) > 0
           : json_object_is_type(value, json_type_array) ? json_object_array_length(value) > 0
                                                         : value != NULL;
}

/* A wish for more than the profile has is narrowed. A wish for less network must not be passed over. */
static int check_wishes(struct call *call, const struct profile *profile, sandpool_error **error)
{
    json_object *body = call->body.value;
    json_object *network = json_member(body, "network", json_type_object);
    json_object *internet = json_member(body, "allow_internet_access", json_type_boolean);
    if (has_items(body, "mcp") || has_items(body, "volumeMounts") || has_items(body, "iam") ||
        has_items(network, "rules") || has_items(network, "egressProxy"))
        return refuse_unimplemented(call, "E2B's MCP gateway, volumes, identities, or rules and proxies for requests",
                                    error);
    if (profile->egress.count > 0 &&
        ((internet && !json_object_get_boolean(internet)) || has_items(network, "denyOut")))
        return fail(error, SANDPOOL_E_INVALID,
                    "profile '%s' may reach the hosts of its 'egress', and one sandbox cannot have fewer; name a "
                    "profile with no 'egress' as the template",
                    profile->name);
    return 0;
}

static const char *template_of(json_object *body)
{
    return *json_member_text(body, "templateID") ? json_member_text(body, "templateID") : "base";
}

static void put_description(struct json_writer *json, const void *context)
{
    json_object *body = (json_object *)context;
    json_object *metadata = json_member(body, "metadata", json_type_object);
    json_put_text(json, "templateID", template_of(body));
    json_open(json, "metadata", '{');
    if (metadata) {
        json_object_object_foreach (metadata, name, value)
            json_put_text(json, name, value ? json_object_get_string(value) : "");
    }
    json_close(json, '}');
}

/* A request that is sent again with its key gets the same sandbox. */
static int name_by_key(const struct call *call, sandpool_request *request, sandpool_error **error)
{
    const char *key = call_header(call, "Idempotency-Key");
    char name[40];
    snprintf(name, sizeof name, "e2b-%.32s", digest_of(key, strlen(key)).text);
    return *key ? sandpool_request_set_session_name(request, name, error) : 0;
}

static bool is_not_false(json_object *body, const char *key)
{
    return !json_member(body, key, json_type_boolean) || json_member_flag(body, key);
}

static void read_rules(json_object *body, sandpool_request *request)
{
    struct keyed_rules *rules = &request->rules;
    request->durable = rules->pauses_at_end = json_member_flag(body, "autoPause");
    rules->keeps_only_files = !is_not_false(body, "autoPauseMemory");
    rules->resumes_on_request = json_member_flag(json_member(body, "autoResume", json_type_object), "enabled");
}

static bool note_profile(void *profile, const struct snapshot_facts *facts)
{
    snprintf(profile, MAX_NAME_LENGTH + 1, "%s", facts->profile);
    return true;
}

/* A template is a profile, or else a snapshot. */
static int read_template(struct call *call, sandpool_request *request, const struct profile **profile,
                         sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    const char *template = template_of(call->body.value);
    char of_snapshot[MAX_NAME_LENGTH + 1] = "";
    request->profile = text_equal(template, "base") || text_equal(template, "code-interpreter-v1") ? "e2b" : template;
    if (config_need_profile(call->config, request->profile, profile, NULL) < 0)
        TRY(snapshot_describe(&caller, template, note_profile, of_snapshot, error));
    if (*of_snapshot) {
        request->snapshot = template;
        TRY(sandpool_request_set_profile(request, of_snapshot, error));
    }
    return pool_need_profile(call->config, call->tenant, request->profile, profile, error);
}

static int serve_create(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(buffer_free) struct buffer description = {0};
    const struct profile *profile = NULL;
    struct caller caller = call_caller(call);
    struct id id;
    TRY(call_new_request(call, &request, error));
    TRY(e2b_read_life(call, &request->rules.life_ms, error));
    read_rules(call->body.value, request);
    TRY(read_template(call, request, &profile, error));
    TRY(check_wishes(call, profile, error));
    TRY(variables_read(call->body.value, "envVars", request, error));
    TRY(name_by_key(call, request, error));
    if (!json_compose(&description, put_description, call->body.value))
        return fail_memory(error);
    if (description.size > MOST_DESCRIPTION)
        return fail(error, SANDPOOL_E_LIMIT, "'metadata' may have at most %s", show_size(MOST_DESCRIPTION).text);
    request->note = description.data;
    request->stateful = true;
    caller.cancel_fd = request->watch.cancel_fd;
    int opened = request_open_session(&caller, request, &id, error);
    if (opened == SANDPOOL_E_BUSY && routing_hand_over_opening(call, NULL))
        return 0;
    TRY(opened);
    memcpy(call->session, id.text, sizeof id.text);
    return answer_detail(call, MHD_HTTP_CREATED, error);
}

static int serve_describe(struct call *call, sandpool_error **error)
{
    return answer_detail(call, MHD_HTTP_OK, error);
}

static int set_life(struct call *call, bool may_shorten, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    int64_t life_ms = 0;
    TRY(e2b_read_life(call, &life_ms, error));
    return keyed_set_life(&caller, life_ms, may_shorten, error);
}

static bool note_pause(void *is_paused, const struct keyed_facts *facts)
{
    return *(bool *)is_paused = facts->paused_ms;
}

int e2b_check_sandbox(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    return keyed_describe(&caller, note_pause, &(bool){false}, error);
}

static int serve_connect(struct call *call, sandpool_error **error)
{
    struct caller caller;
    bool was_paused = false;
    TRY(e2b_read_life(call, &(int64_t){0}, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(keyed_describe(&caller, note_pause, &was_paused, error));
    TRY(session_resume(&caller, error));
    TRY(was_paused && !is_not_false(call->body.value, "memory") ? session_restart(&caller, error) : 0);
    TRY(set_life(call, was_paused, error));
    return answer_detail(call, was_paused ? MHD_HTTP_CREATED : MHD_HTTP_OK, error);
}

static int serve_timeout(struct call *call, sandpool_error **error)
{
    TRY(set_life(call, true, error));
    return answer_empty(call, error);
}

static bool note_limits(void *limits, const struct keyed_facts *facts)
{
    *(struct limits *)limits = facts->profile->limits;
    return true;
}

static int serve_kill(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(e2b_check_sandbox(call, error));
    TRY(session_close(&caller, error));
    return answer_empty(call, error);
}

static void put_usage(struct json_writer *json, const struct limits *limits, const struct session_usage *usage,
                      uint64_t cpu_us, int64_t elapsed_us)
{
    int64_t now = clock_wall_ms() / 1000;
    double share = (double)cpu_us / (double)elapsed_us * 1000 / (double)limits->millicpus;
    json_open(json, NULL, '{');
    files_put_time(json, "timestamp", now, 0);
    json_put_integer(json, "timestampUnix", now);
    json_put_integer(json, "cpuCount", (limits->millicpus + 999) / 1000);
    json_put_thousandths(json, "cpuUsedPct", (uint64_t)(MIN(share, 1) * 100000));
    json_put_integer(json, "memUsed", (int64_t)usage->memory);
    json_put_integer(json, "memTotal", limits->memory);
    json_put_integer(json, "memCache", (int64_t)usage->cache);
    json_put_integer(json, "diskUsed", (int64_t)usage->workspace);
    json_put_integer(json, "diskTotal", limits->workspace);
    json_close(json, '}');
}

/* No history is kept, so there is one sample, which is taken now. */
static int serve_metrics(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    struct session_usage before = {0};
    struct session_usage after = {0};
    struct limits limits;
    uint64_t now = (uint64_t)time(NULL);
    uint64_t start = now;
    uint64_t end = now;
    TRY(call_number_parameter(call, "start", &start, error));
    TRY(call_number_parameter(call, "end", &end, error));
    TRY(keyed_describe(&caller, note_limits, &limits, error));
    TRY(answer_begin(&document, error));
    int64_t began = clock_now();
    int is_known = start <= now && now <= end + 1 ? session_measure(&caller, &before, error) : 0;
    poll(NULL, 0, is_known > 0 ? CPU_SAMPLE_MS : 0);
    TRY(is_known = is_known > 0 ? session_measure(&caller, &after, error) : is_known);
    json_open(&document.json, NULL, '[');
    if (is_known)
        put_usage(&document.json, &limits, &after, after.cpu_us - MIN(after.cpu_us, before.cpu_us),
                  clock_now() - began);
    json_close(&document.json, ']');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_no_network(struct call *call, sandpool_error **error)
{
    return refuse_unimplemented(call, "a network for each sandbox: it is the profile's 'egress'", error);
}

static int serve_no_templates(struct call *call, sandpool_error **error)
{
    return refuse_unimplemented(call, "templates of E2B's kind: a template is the name of a profile", error);
}

const struct dialect e2b_control = {"X-API-KEY", .answer_error = e2b_answer_control_error};

const struct route e2b_sandbox_routes[] = {
    {"POST", "/sandboxes", serve_create, .starts_work = true, .dialect = &e2b_control},
    {"POST", "/v2/sandboxes", serve_create, .starts_work = true, .dialect = &e2b_control},
    {"GET", "/sandboxes", e2b_serve_list, .dialect = &e2b_control},
    {"GET", "/v2/sandboxes", e2b_serve_list, .dialect = &e2b_control},
    {"GET", SANDBOX, serve_describe, .dialect = &e2b_control},
    {"DELETE", SANDBOX, serve_kill, .dialect = &e2b_control},
    {"POST", SANDBOX "/connect", serve_connect, .may_wait = true, .dialect = &e2b_control},
    {"POST", "/v2" SANDBOX "/connect", serve_connect, .may_wait = true, .dialect = &e2b_control},
    {"POST", SANDBOX "/resume", serve_connect, .may_wait = true, .dialect = &e2b_control},
    {"POST", SANDBOX "/timeout", serve_timeout, .dialect = &e2b_control},
    {"GET", SANDBOX "/metrics", serve_metrics, .may_wait = true, .dialect = &e2b_control},
    {"PUT", SANDBOX "/network", serve_no_network, .dialect = &e2b_control},
    {"POST", "/v3/templates", serve_no_templates, .dialect = &e2b_control},
    {0},
};
