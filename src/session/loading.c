#include "session/loading.h"

#include "base/clock.h"
#include "sandbox/state.h"
#include "session/interpreters.h"
#include "session/records.h"

#include <string.h>

struct loading {
    struct session *session;
    const struct spool *spool;
    struct spool_pass pass;
    size_t sections; /* that have begun */
    struct wake_report losses;
};

static void loading_free(struct loading *loading)
{
    spool_pass_free(&loading->pass);
    report_free(&loading->losses);
}

void seed_free(struct seed *seed)
{
    spool_free(&seed->spool);
    buffer_free(&seed->facts);
}

uint64_t profile_most_checkpoint_bytes(const struct profile *profile)
{
    enum { FOR_FACTS_AND_NOTES = 2 << 20 };
    uint64_t most = profile_most_file_bytes(profile) + profile_most_variable_bytes(profile);
    return most + most / 64 + FOR_FACTS_AND_NOTES;
}

static int begin_pass(struct loading *loading, sandpool_error **error)
{
    struct session *session = loading->session;
    loading->sections = 0;
    return spool_begin_pass(session->table->store, loading->spool,
                            profile_most_checkpoint_bytes(session->access.profile), &loading->pass, error);
}

static int next_section(struct loading *loading, sandpool_error **error)
{
    int has_section = checkpoint_next_section(loading->pass.reader, error);
    loading->sections++;
    return has_section ? has_section : fail_damaged(error, "one of its sections is missing");
}

static int start_section_again(struct loading *loading, sandpool_error **error)
{
    size_t wanted = loading->sections;
    TRY(begin_pass(loading, error));
    while (loading->sections < wanted)
        TRY(next_section(loading, error));
    return 0;
}

/* Gives 1, or 0 if none of them came back. */
static int load_variables(struct loading *loading, struct context *context, bool salvages, sandpool_error **error)
{
    struct session *session = loading->session;
    AUTO(buffer_free) struct buffer left_out = {0};
    struct variables_order order = {
        context->language, {context->kind, context->place, 0, context->folder}, session->variables, -1, NULL,
        &left_out};
    int is_loaded = sandbox_load_variables(session->lease.sandbox, &order, salvages,
                                           checkpoint_source(loading->pass.reader), error);
    TRY(is_loaded);
    const struct section_note *note = checkpoint_note(loading->pass.reader);
    if (note->count > 0 || (!is_loaded && salvages))
        return 0;
    if (!is_loaded) {
        TRY(start_section_again(loading, error));
        return load_variables(loading, context, true, error);
    }
    context->interpreter = order.interpreter.number;
    report_add_names(&loading->losses.variables, &note->names);
    report_add_names(&loading->losses.variables, &left_out);
    return 1;
}

static int load_context(struct loading *loading, json_object *facts, sandpool_error **error)
{
    struct context *context = NULL;
    TRY(context_read(loading->session, facts, &context, error));
    if (!json_member_flag(facts, "was_running"))
        return 0;
    bool has_section = context->kind == WIRE_PYTHON_CELL;
    TRY(has_section ? next_section(loading, error) : 0);
    int is_loaded = has_section && profile_allows(loading->session->access.profile, context->language)
                        ? load_variables(loading, context, false, error)
                        : 0;
    if (is_loaded == 0)
        buffer_append(&loading->losses.contexts, context->id.text, strlen(context->id.text) + 1);
    else
        context->cells = json_member_integer(facts, "cells", 0) & INT32_MAX;
    return is_loaded;
}

static int load(struct loading *loading, sandpool_error **error)
{
    struct session *session = loading->session;
    session->contexts = (struct contexts){0};
    TRY(begin_pass(loading, error));
    AUTO(json_object_put_p) json_object *facts = json_tokener_parse(checkpoint_facts(loading->pass.reader));
    TRY(facts ? next_section(loading, error) : fail_damaged(error, "its facts are not JSON"));
    TRY(sandbox_restore_files(session->lease.sandbox, checkpoint_source(loading->pass.reader), error));
    loading->losses.files = checkpoint_note(loading->pass.reader)->count;
    json_object *context = NULL;
    for (size_t i = 0; (context = json_member_item(facts, "contexts", i)); i++)
        TRY(load_context(loading, context, error));
    int has_more = checkpoint_next_section(loading->pass.reader, error);
    return has_more > 0 ? fail_damaged(error, "it has a section too many") : has_more;
}

int session_load(const struct caller *caller, struct session *session, const struct spool *spool,
                 sandpool_error **error)
{
    AUTO(loading_free) struct loading loading = {session, .spool = spool};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    struct session_record record = {"load", session->id.text, .checkpoint = spool->facts.mark.text};
    TRY(record_session(caller, record, error));
    int64_t began = clock_now();
    int result = load(&loading, &cause);
    record.action = "load_end";
    record.number_name = "duration_ms";
    record.number = (clock_now() - began) / 1000;
    TRY(record_outcome(caller, record, result, &cause, error));
    struct wake_report *report = &session->report;
    report->exists = true;
    report->age_ms = clock_wall_ms() > spool->facts.made_ms ? clock_wall_ms() - spool->facts.made_ms : 0;
    report->files = loading.losses.files ? loading.losses.files : report->files;
    report_add_names(&report->variables, &loading.losses.variables);
    report_add_names(&report->contexts, &loading.losses.contexts);
    session->must_save_again = checkpoint_has_old_key(loading.pass.reader);
    session->saved_contexts = contexts_mark(&session->contexts);
    return 0;
}
