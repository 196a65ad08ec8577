/* Which session, and which client, a call of the Azure protocol is from. */
#pragma once

#include "http/call.h"

#define AZURE_PROFILE "azure"

/* Sets the call's session from its identifier. */
int azure_find_session(struct call *call, bool may_open, sandpool_error **error);

/* Whether the caller is Semantic Kernel's .NET plugin, which reads replies into fixed types. */
bool azure_is_for_dotnet(const struct call *call);
