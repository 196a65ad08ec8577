/* Filling a request from the files that a command line names. "-" is the command's own stdin. */
#pragma once

#include "base/error.h"

#include <sandpool/request.h>

/* One block if `language` is given or the name ends in .py, .sh or .js, else Markdown. */
int input_add_code(sandpool_request *request, const char *path, const char *language, sandpool_error **error);

int input_add_stdin(sandpool_request *request, const char *path, sandpool_error **error);

/* A file, or a folder with the regular files in it, under its last name. */
int input_add_files(sandpool_request *request, const char *path, sandpool_error **error);
