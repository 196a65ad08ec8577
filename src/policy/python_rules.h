/* The rules for Python, over what a sandbox's parser reports. */
#pragma once

#include "policy/judging.h"

/* `evaluated` is for code that was handed to eval or exec. */
int judge_python(struct judging *judging, const char *code, struct place place, bool evaluated);
