/* One sentence that tells a model why its block ended as it did, and what to do. */
#pragma once

#include "run/plan.h"
#include "sandbox/sandbox.h"

/* NULL when there is nothing to add. The text lives in the result. */
const char *hint_for(sandpool_result *result, const struct plan *plan, const struct step *step, struct outcome outcome);
