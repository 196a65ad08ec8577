/* Running a job's tests, one after another, each from the same files. */
#pragma once

#include "grade/sitting.h"

/* Its context is the grading. It goes on from the next test, and stops early once the checker has enough to see. */
sitting_work rounds_run;
