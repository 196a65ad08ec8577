/* A shell script that has been split into its simple commands. */
#pragma once

#include "policy/shell_commands.h"

/* In a word, these stand for what is known only at run time, and for the home folder. */
#define SHELL_UNKNOWN "\1"
#define SHELL_HOME "\2"
#define SHELL_OUTPUT SHELL_UNKNOWN "\3" /* where that is a command's output */

enum { SHELL_MAX_DEPTH = 32, SHELL_MAX_WORDS = 500000 };

/* Start with a zeroed one. Commands before a fault are still listed, as a shell would run them. */
struct shell_script {
    struct arena arena;
    struct buffer commands; /* for a shell_reader */
    size_t command_count, words, shells;
    size_t copied, most_copied; /* bytes of nested here-documents and backquotes */
    size_t fault_line;          /* of the first syntax error, or 0 */
    bool past_limits;
    bool out_of_memory; /* then the commands cannot be relied on */
};
