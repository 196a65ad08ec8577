/* A run's body, in two pieces, as far as its plan. */
#include "../fuzz.h"
#include "front/api/run_body.h"
#include "run/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const sandpool_config *config = lasting_config("");
    AUTO(body_free) struct json_body body = {0};
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    AUTO(plan_free) struct plan plan = {.profile = config->profiles};
    if (sandpool_request_new(&request, NULL) < 0 || result_new(&result, NULL) < 0)
        abort();
    bool taken = body_feed(&body, (const char *)data, size / 2, &error) == 0 &&
                 body_feed(&body, (const char *)data + size / 2, size - size / 2, &error) == 0 &&
                 run_body_read(&body, request, &error) == 0 && plan_make(config, request, &plan, result, &error) == 0;
    assert(taken == !error);
    return 0;
}
