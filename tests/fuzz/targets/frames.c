/* All that a sandbox can send. The first byte picks what the host asked. */
#include "../../unit/scripted_link.h"
#include "../fuzz.h"
#include "base/files.h"
#include "pool/transfers.h"
#include "run/execute.h"
#include "run/returned.h"

static struct scripted_link warden;

static int start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error)
{
    (void)backend, (void)profile, (void)image, (void)cancel_fd, (void)error;
    *link = &warden.link;
    return 0;
}

static void on_listed(void *context, const struct listed_file *file)
{
    (void)context;
    assert(path_stays_inside(file->path) && gmtime_r(&file->modified.tv_sec, &(struct tm){0}));
}

/* So nothing is dialled. */
static int fail_to_record(void *context, const struct egress_event *event)
{
    (void)context, (void)event;
    return -1;
}

static void run_a_block(struct sandbox *sandbox, const sandpool_config *config)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(plan_free) struct plan plan = {.profile = sandbox->profile, .stateful = true};
    if (sandpool_request_new(&request, NULL) < 0 || result_new(&result, NULL) < 0 ||
        sandpool_request_add_block(request, "python", "id", 2, NULL) < 0 ||
        plan_make(config, request, &plan, result, NULL) < 0)
        abort();
    sandpool_request_keep_files(request);
    if (execute_plan(sandbox, request, &plan, (struct egress_log){fail_to_record, NULL}, result, NULL) == 0)
        returned_collect(sandbox, request, &(struct saver){0}, result, NULL);
    for (size_t i = 0; sandpool_result_file(result, i); i++)
        assert(path_stays_inside(sandpool_result_file(result, i)->path));
}

static void download(struct sandbox *sandbox)
{
    struct download download = {0};
    if (download_begin(sandbox, "a", &download, NULL) < 0)
        return;
    for (char piece[7]; download_read(&download, piece, sizeof piece, NULL) > 0;)
        continue;
    download_end(&download);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const sandpool_config *config =
        lasting_config("profiles: {default: {limits: {workspace: 1m, output: 1k}, egress: 127.0.0.1}}");
    AUTO(buffer_free) struct buffer script = copy_of(data + 1, size - 1);
    warden = scripted_link(&script);
    struct sandbox sandbox = {.conversation.link = &warden.link, .profile = config->profiles};
    AUTO(sandbox_destroy_p) struct sandbox *started = NULL;
    switch (data[0] % 5) {
    case 0:
        sandbox_start(&(struct backend){.ops = &(struct backend_ops){.start = start}}, config->profiles,
                      &(struct image){0}, -1, &started, NULL);
        break;
    case 1:
        run_a_block(&sandbox, config);
        break;
    case 2:
        download(&sandbox);
        break;
    case 3:
        transfer_list(&sandbox, on_listed, NULL, &(uint64_t){0}, NULL);
        break;
    default:
        sandbox_begin_scrub(&sandbox);
        sandbox_await_scrub(&sandbox);
    }
    conversation_end(&sandbox.conversation);
    return 0;
}
