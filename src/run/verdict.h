/* Policy, applied to a plan. */
#pragma once

#include "run/job.h"

/* Judges every step. A refusal is no failure: the result then has SANDPOOL_REJECTED. */
int verdict_give(struct job *job, sandpool_error **error);
