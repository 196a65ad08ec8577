#include "pool/decide/generations.h"

#include <sys/param.h>

enum { RETRY_US = 5 * 60000000, LONGEST_CATCH_UP_S = 86400 };

static bool scheduled_between(const struct rotation_settings *settings, time_t from, time_t to)
{
    for (time_t minute = MAX(from, to - LONGEST_CATCH_UP_S) / 60 * 60 + 60; minute <= to; minute += 60) {
        struct tm parts;
        if ((settings->timezone == TIMEZONE_LOCAL ? localtime_r : gmtime_r)(&minute, &parts) &&
            cron_matches(&settings->schedule, &parts))
            return true;
    }
    return false;
}

struct group *generation_find_due(struct roster *roster, time_t from, time_t to, int64_t now)
{
    struct group *first = NULL;
    for (struct group *group = roster->groups; group; group = group->next) {
        const struct rotation_settings *settings = &group->profile->rotation;
        /* No sandbox is older than its generation. */
        bool too_old = settings->max_age && now - group->generation_born >= settings->max_age * 1000;
        group->rotation_due |= too_old || scheduled_between(settings, from, to);
        if (!first && group->rotation_due && !group->removed && now >= group->rotate_after)
            first = group;
    }
    return roster->rotation_running ? NULL : first;
}

void generation_note_rotation(struct roster *roster, struct group *group, bool failed, int64_t now)
{
    roster->rotation_running = false;
    group->rotation_due = failed;
    group->rotate_after = failed ? now + RETRY_US : 0;
}

void generation_begin(struct roster *roster, struct group *group, int64_t now)
{
    group->generation++;
    group->generation_born = now;
    group->fork_fault = NULL;
    group_forget_failures(group);
    for (struct slot *slot = roster->slots; slot; slot = slot->next)
        if (slot->group == group && slot->state == SLOT_IDLE)
            slot_retire(slot);
}

void generation_add_first(struct roster *roster, struct group *group, struct slot *slot, int64_t now)
{
    slot->group = group;
    slot->generation = group->generation;
    slot->born = now;
    slot_make_idle(slot, SANDBOX_FIT, now);
    slot->next = roster->slots;
    roster->slots = slot;
    if (census_serving(slots_count(roster, NULL)) > roster->config->server.max_sandboxes ||
        census_serving(slots_count(roster, group)) > group->profile->pool.max)
        slot_retire(slot);
}

void generation_forget_removed(struct roster *roster)
{
    for (struct group **link = &roster->groups; *link && !roster->rotation_running;) {
        struct census census = slots_count(roster, *link);
        if ((*link)->removed && census_serving(census) + census.retiring == 0)
            group_remove(link);
        else
            link = &(*link)->next;
    }
}
