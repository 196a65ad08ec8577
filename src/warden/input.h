/* The stdin of the next block, which the host sends before that block. */
#pragma once

#include <stdbool.h>

/* Stores the body of a STDIN frame, in place of any earlier one. Gives 0 or -errno. */
int input_receive(void);

bool input_is_stored(void);

/* The caller then owns the descriptor. It is -1 if there is none. */
int input_take(void);

void input_forget(void);
