/* The verdict on a block, before any runs. It is a filter for the plainly bad: the walls are the guarantee. */
#pragma once

#include "policy/check.h"

/* Appends to `violations`, which holds sandpool_violation. */
int policy_judge(struct policy_check *check, const struct language *language, const char *code,
                 struct buffer *violations, sandpool_error **error);
