/* Serves the host's requests for single files of the workspace. */
#pragma once

#include "wire/frame.h"

void transfer_put(struct frame *request);
void transfer_get(struct frame *request);
void transfer_delete(struct frame *request);
void transfer_list(struct frame *request);
