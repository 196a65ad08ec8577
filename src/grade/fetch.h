/* Bringing named files back from a job's sandbox. */
#pragma once

#include "grade/report.h"
#include "sandbox/sandbox.h"

/* Leaves out what is missing, or is not a regular file. */
int fetch_files(struct sandbox *sandbox, struct texts paths, sandpool_report *report, sandpool_error **error);
