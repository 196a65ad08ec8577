/* Operators' own patterns, which see a block with its comments blanked unless they ask for them. */
#pragma once

#include "policy/judging.h"

/* Code inside a block gets only those that name its language, since the others have seen the whole block. */
void judge_patterns(struct judging *judging, const struct language *language, const char *code, struct place place);
