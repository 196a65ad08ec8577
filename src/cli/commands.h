/* The subcommands. Each takes its own name as argv[0], and gives the exit code. */
#pragma once

/* sandpool's own failure, as opposed to the code's. */
enum { EXIT_OWN_FAILURE = 125 };

int command_run(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_status(int argc, char **argv);
int command_rotate(int argc, char **argv);
int command_session(int argc, char **argv);
