/* The user's checker. It sees the expected outputs, so it never runs where the program did. */
#pragma once

#include "grade/grading.h"

/* Has it judge the unchecked tests. The program's sandbox must have been given back, or a full pool would deadlock. */
int checker_judge(struct grading *grading, sandpool_error **error);
