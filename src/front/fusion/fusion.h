/* SandboxFusion's protocol, under /fusion: see docs/graders.md. */
#pragma once

#include "http/call.h"

extern const struct route fusion_routes[];
