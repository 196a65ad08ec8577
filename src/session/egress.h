/* The proxy for a session's processes. All of them together have the limits that one block has. */
#pragma once

#include "session/table.h"

/* Under the table's lock. It does nothing for a profile with no egress, or a second time. */
int session_start_egress(struct session *session, sandpool_error **error);
