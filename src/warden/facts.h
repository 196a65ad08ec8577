/* Reports what a block would see of its walls. Judging that is the host's job. */
#pragma once

#include "warden/settings.h"

/* Sends FACT and MOUNT frames from a child that is confined as a block is. Gives 0 or -errno. */
int facts_report(const struct settings *settings);

/* Before the filter, which closes the kernel's log. */
void facts_note_kernel(void);
