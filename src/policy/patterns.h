/* Operators' own patterns, which see a block with its comments blanked unless they ask for them. */
#pragma once

#include "policy/judging.h"

void judge_patterns(struct judging *judging, const struct language *language, const char *code);
