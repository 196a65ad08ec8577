/* What the two halves of the Azure protocol share. */
#pragma once

#include "server/call.h"

/* azure.c: sets the call's session from its identifier. */
int azure_find_session(struct call *call, bool may_open, sandpool_error **error);

/* Whether the caller is Semantic Kernel's .NET plugin, which reads replies into fixed types. */
bool azure_is_for_dotnet(const struct call *call);

/* azure_code.c: the older route, and the newer. */
route_fn azure_serve_code, azure_serve_execution;
