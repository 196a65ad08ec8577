/* Putting a request's files in its sandbox. */
#pragma once

#include "run/job.h"

/* It takes no context. */
sandbox_task job_send_files;
