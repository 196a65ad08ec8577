/* Searches the logs that a daemon has. */
#pragma once

#include "audit/audit.h"
#include "audit/search/page.h"

/* Reads from those that may hold this tenant's records, or with NULL from all. If one is rotated meanwhile, it begins
 * again. */
int shelf_read_page(struct audit *audit, const sandpool_config *config, const struct tenant *tenant,
                    const struct page_order *order, struct page *page, sandpool_error **error);
