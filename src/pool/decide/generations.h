/* When a profile is rotated, and what then becomes of its sandboxes. */
#pragma once

#include "pool/decide/roster.h"

/* Notes the rotations that fell due, by age or between the two times of day. Gives the group to rotate now, or NULL.
 * A caller that begins it sets `rotation_running`, and ends with generation_note_rotation. */
struct group *generation_find_due(struct roster *roster, time_t from, time_t to, int64_t now);
void generation_note_rotation(struct roster *roster, struct group *group, bool failed, int64_t now);

/* Makes all the group's sandboxes stale, and retires the idle ones. */
void generation_begin(struct roster *roster, struct group *group, int64_t now);

/* Takes the slot of the sandbox that proved a new generation's image. It is retired if there is no room for it. */
void generation_add_first(struct roster *roster, struct group *group, struct slot *slot, int64_t now);

/* Frees the groups that a reload has removed, once they have no sandbox. Each holds an old config. */
void generation_forget_removed(struct roster *roster);
