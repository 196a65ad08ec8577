/* A job's sandbox, made ready for a program to start in: clean, and with nothing but the request's files and the
 * program, built. */
#pragma once

#include "pool/builds.h"
#include "run/job.h"
#include "run/program.h"

/* Start with {job, compile_timeout_ms}, where the sandbox holds the request's files and has run nothing. */
struct stage {
    struct job *job;
    int64_t compile_timeout_ms;
    const struct step *step;
    const char *source;
    struct texts command;
    enum wire_server server;
    struct build *build; /* NULL for a language with none */
    bool was_cached;
    bool is_used;      /* since it was last clean */
    bool sends_source; /* with the one start that it is set for */
};

/* `source` must outlive the stage. Gives 1, or 0 if the build failed. The job may have another sandbox afterwards. */
int stage_set(struct stage *stage, const struct step *step, const char *source, bool is_for_one_start,
              sandpool_error **error);

/* How to start that program, under limits that do not depend on the machine's load. Its output is the caller's to set.
 */
struct execution stage_execution(struct stage *stage, struct own_limits limits);

/* As sandbox_await_execution. An ending that says nothing of the program is a failure, but for ENDING_CHANGED. */
int stage_await(struct stage *stage, struct execution execution, struct outcome *outcome, sandpool_error **error);

/* Whether the sandbox holds preloaded libraries that the program does not use. The second ends them, and with that the
 * sandbox's further use. */
bool stage_has_idle_libraries(const struct stage *stage);
int stage_make_room(struct stage *stage, sandpool_error **error);

void stage_free(struct stage *stage);
