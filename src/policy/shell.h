/* Splits a shell script into its simple commands, without running or expanding anything. */
#pragma once

#include "policy/shell_script.h"

void shell_split(const char *code, struct shell_script *script);
void shell_script_free(struct shell_script *script);
