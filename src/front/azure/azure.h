/* Azure Container Apps' dynamic sessions: the 2024-02-02-preview routes, and the later ones. Its clients send fields
 * that mean nothing here, so unknown ones are passed over. */
#pragma once

#include "http/call.h"

extern const struct route azure_routes[];
