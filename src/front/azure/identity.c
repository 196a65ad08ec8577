#include "front/azure/identity.h"

#include "cluster/routing.h"
#include "session/sessions.h"

#include <string.h>

enum { LONGEST_IDENTIFIER = 128 };

bool azure_is_for_dotnet(const struct call *call)
{
    const char *agent = call_header(call, MHD_HTTP_HEADER_USER_AGENT);
    return strstr(agent, "Semantic-Kernel/") && strstr(agent, "Language=dotnet");
}

int azure_find_session(struct call *call, bool may_open, sandpool_error **error)
{
    const char *identifier = call_parameter(call, "identifier");
    const struct session_options options = {AZURE_PROFILE, true, identifier, .name_is_azure = true};
    struct caller caller;
    struct id id;
    if (!*identifier || strlen(identifier) > LONGEST_IDENTIFIER)
        return fail(error, SANDPOOL_E_INVALID, "the query needs an 'identifier' of up to %d characters",
                    LONGEST_IDENTIFIER);
    TRY(call_waiting_caller(call, &caller, error));
    int result =
        may_open ? session_open(&caller, options, &id, error) : session_find_azure(&caller, identifier, &id, error);
    /* The failure still ends the route, and the server adds nothing to a call that has been answered. */
    if (result == SANDPOOL_E_BUSY)
        routing_hand_over_opening(call, identifier);
    TRY(result);
    snprintf(call->session, sizeof call->session, "%s", id.text);
    return 0;
}
