/* The host's side of fast Python: starting a sandbox's fork servers, and choosing one for a block. */
#pragma once

#include "pool/sandbox.h"

/* Before the first session. A server that does not start is no failure: blocks then get a plain interpreter. */
int python_start_servers(struct sandbox *sandbox, const sandpool_config *config, int cancel_fd, sandpool_error **error);

/* For a block with no filename. The fork itself falls back where only the workspace shows the need. */
enum wire_server python_choose_server(const struct sandbox *sandbox, const struct language *language, const char *code);

/* Has the sandbox's Python answer a question of policy's. A parser that fails leaves the report unfinished. */
int python_inspect(struct sandbox *sandbox, const struct language *python, const char *question, int cancel_fd,
                   struct buffer *report, sandpool_error **error);
