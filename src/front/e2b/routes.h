/* The routes that E2B's clients call. docs/e2b.md says what each request gets. */
#pragma once

#include "http/call.h"

/* This one goes by the Host header, and so comes before all other tables. */
extern const struct route e2b_port_routes[];

extern const struct route e2b_sandbox_routes[], e2b_saving_routes[], e2b_process_routes[], e2b_filesystem_routes[],
    e2b_transfer_routes[], e2b_interpreter_routes[];
