/* The host's side of fast Python: starting a sandbox's fork servers, and choosing one for a block. */
#pragma once

#include "sandbox/sandbox.h"

/* A format for a sandbox's fork_fault. */
#define FORK_FAULT_MESSAGE "Python blocks get a plain interpreter, which is slower: a fork differs from one on %s"

/* Before the first session. A server that does not start, or that fails the trial in endings.h, is no failure: blocks
 * then get a plain interpreter. */
int python_start_servers(struct sandbox *sandbox, const sandpool_config *config, int cancel_fd, sandpool_error **error);

/* Whether a server did start, though it may have failed its trial since. */
static inline bool python_has_started(const struct sandbox *sandbox)
{
    return sandbox->best_server != WIRE_NO_SERVER || sandbox->fork_fault;
}

/* For a block with no filename. The fork itself falls back where only the workspace shows the need. A block whose
 * memory `is_judged` loads its libraries itself, so that they count. */
enum wire_server python_choose_server(const struct sandbox *sandbox, const struct language *language, const char *code,
                                      bool is_judged);

/* The same for a cell, which may be the first of its interpreter. */
enum wire_server python_choose_cell_server(const struct sandbox *sandbox, const struct language *language,
                                           const char *code);

/* Ends the servers that hold libraries, which are most of an idle sandbox's memory, if its session has not used them.
 * The sandbox then serves no other session. */
bool python_may_unload(const struct sandbox *sandbox);
int python_unload(struct sandbox *sandbox, sandpool_error **error);

/* Before a block that wants this server: undoes that, once. */
int python_load_again(struct sandbox *sandbox, enum wire_server wanted, sandpool_error **error);

enum { PYTHON_INSPECTION_MS = 30000, PYTHON_MOST_REPORT_BYTES = 32 << 20 };

/* Has the sandbox's Python answer a question of policy's. A parser that fails leaves the report unfinished. */
int python_inspect(struct sandbox *sandbox, const struct language *python, const char *question, int cancel_fd,
                   struct buffer *report, sandpool_error **error);
