/* How much of the pool one caller may take. Tenants get equal shares unless the config says otherwise, so that
 * whatever one does, the others' places are there for them. */
#pragma once

#include "pool/decide/roster.h"

/* Whether the waiter's tenant already uses as many sandboxes as it may. */
bool share_is_used_up(const struct roster *roster, const struct waiter *waiter);

/* Whether a new caller may join the queue. Fails with SANDPOOL_E_BUSY. */
int share_admit(const struct roster *roster, const struct waiter *waiter, sandpool_error **error);

/* Holds one more request against the rate of a tenant that has one. */
int share_count_request(struct roster *roster, const struct tenant *tenant, int64_t now, sandpool_error **error);
