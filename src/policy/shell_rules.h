/* The rules for shell commands. */
#pragma once

#include "policy/judging.h"

int judge_shell(struct judging *judging, const char *code, struct place place);
/* One command that is already split into words. */
int judge_words(struct judging *judging, struct texts words, size_t line);
