#include "run/verdict.h"

#include "sandbox/python.h"

struct inspection {
    const struct buffer *question;
    struct buffer *report;
};

static int inspect_in_sandbox(struct job *job, void *context, sandpool_error **error)
{
    const struct inspection *inspection = context;
    buffer_truncate(inspection->report, 0);
    return python_inspect(job->sandbox, config_language(job_plan_config(job), "python"), inspection->question->data,
                          job->request->watch.cancel_fd, inspection->report, error);
}

static int inspect(void *job, const struct buffer *question, struct buffer *report, sandpool_error **error)
{
    return job_in_sandbox(job, inspect_in_sandbox, &(struct inspection){question, report}, error);
}

static void reject_if_denied(sandpool_result *result, size_t index)
{
    sandpool_block *block = &BUFFER_ITEMS(&result->blocks, sandpool_block)[index];
    const sandpool_violation *violation = NULL;
    for (size_t i = 0; (violation = sandpool_block_violation(block, i)) && !violation->denies; i++)
        continue;
    if (!violation)
        return;
    block->status = SANDPOOL_REJECTED;
    if (result->status != SANDPOOL_REJECTED)
        result->hint = result_line(result, "Nothing ran, because block %zu, line %zu breaks the rule '%s': %s",
                                   index + 1, violation->line, violation->rule, violation->message);
    result_set_status(result, SANDPOOL_REJECTED);
}

int verdict_give(struct job *job, sandpool_error **error)
{
    sandpool_result *result = job->result;
    struct policy_check check = {job->plan.profile, &result->arena, inspect, .context = job};
    for (size_t i = 0; i < BUFFER_COUNT(&job->plan.steps, struct step); i++) {
        const struct step *step = &BUFFER_ITEMS(&job->plan.steps, struct step)[i];
        if (is_cancelled(job->request->watch.cancel_fd))
            return fail_cancelled(error);
        check.is_cell = step->is_cell && job->plan.context.kind == WIRE_PYTHON_CELL;
        TRY(policy_judge(&check, step->language, step->code,
                         &BUFFER_ITEMS(&result->blocks, sandpool_block)[step->block].violations, error));
        reject_if_denied(result, step->block);
    }
    job->has_verdict = true;
    return 0;
}
