#include "cli/tally.h"

#include "base/text.h"

#include <search.h>

struct task {
    int64_t jobs, accepted;
    char id[];
};

static int by_id(const void *left, const void *right)
{
    return strcmp(((const struct task *)left)->id, ((const struct task *)right)->id);
}

static struct task *find_task(struct tally *tally, const char *id)
{
    AUTO(free_p) struct task *made = calloc(1, sizeof *made + strlen(id) + 1);
    if (!made)
        return NULL;
    memcpy(made->id, id, strlen(id) + 1);
    struct task **found = (struct task **)tsearch(made, &tally->tasks, by_id);
    return !found ? NULL : *found == made ? TAKE(made) : *found;
}

int tally_add(struct tally *tally, json_object *result, sandpool_error **error)
{
    const char *verdict = json_member_text(result, "verdict");
    const char *id = json_object_get_string(json_object_object_get(result, "task_id"));
    bool is_accepted = text_equal(verdict, "accepted");
    struct task *task = id ? find_task(tally, id) : NULL;
    tally->verdicts = tally->verdicts ? tally->verdicts : json_object_new_object();
    if ((id && !task) || !tally->verdicts ||
        json_object_object_add(tally->verdicts, verdict,
                               json_object_new_int64(json_member_integer(tally->verdicts, verdict, 0) + 1)) < 0)
        return fail_memory(error);
    *(task ? &task->jobs : &tally->alone) += 1;
    *(task ? &task->accepted : &tally->accepted_alone) += is_accepted;
    tally->graded++;
    tally->accepted += is_accepted;
    return 0;
}

struct average {
    int64_t k, tasks;
    double sum;
    bool has_too_few;
};

static void add_task(const void *node, VISIT visit, void *context)
{
    const struct task *task = *(const struct task *const *)node;
    struct average *average = context;
    if (visit != postorder && visit != leaf)
        return;
    average->has_too_few |= task->jobs < average->k;
    double all_fail = 1;
    for (int64_t drawn = 0; drawn < average->k && !average->has_too_few && all_fail > 0; drawn++)
        all_fail *= (double)(task->jobs - task->accepted - drawn) / (double)(task->jobs - drawn);
    average->sum += 1 - all_fail;
    average->tasks++;
}

double tally_pass_at(const struct tally *tally, int64_t k)
{
    struct average average = {k, tally->alone, (double)tally->accepted_alone, tally->alone > 0 && k > 1};
    twalk_r(tally->tasks, add_task, &average);
    return average.has_too_few || average.tasks == 0 ? -1 : average.sum / (double)average.tasks;
}

void tally_free(struct tally *tally)
{
    tdestroy(tally->tasks, free);
    json_object_put(tally->verdicts);
}
