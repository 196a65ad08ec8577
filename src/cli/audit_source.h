/* Where `sandpool audit` gets its records: files, or a daemon. */
#pragma once

#include "base/arena.h"
#include "cli/audit_view.h"
#include "config/config.h"

/* Start with a zeroed one, and put the files that were named in `paths`. */
struct audit_files {
    const char *config_path;
    sandpool_config *config;
    struct arena arena;
    struct buffer paths;  /* of const char *: each log's files, oldest first, and then NULL */
    struct buffer listed; /* of struct log_files: one for each log, unless files were named */
};

/* The files that were named; else this tenant's log; else, with NULL, every log of the config.
 * It finds none if the config keeps no file. */
int audit_files_find(struct audit_files *files, const char *tenant, sandpool_error **error);
void audit_files_free(struct audit_files *files);

/* Fails if that log, counted from 0, has been rotated since its files were found. Named files always pass. */
int audit_files_confirm(const struct audit_files *files, size_t log, sandpool_error **error);

/* Each gives the view the wanted records, oldest first. */
int audit_read_files(struct audit_files *files, const struct audit_filter *filter, struct audit_view *view,
                     sandpool_error **error);
/* With `follows` it waits for more, and begins at the end unless the filter has a `since`. */
int audit_read_daemon(const char *config_path, const struct audit_filter *filter, bool follows, struct audit_view *view,
                      sandpool_error **error);
