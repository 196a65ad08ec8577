/* The body of a run, as a request. */
#pragma once

#include "http/body.h"
#include "run/request.h"

extern const struct body_field terminal_fields[];

int process_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error);
int session_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error);

/* From the object of that key, if there is one. */
int variables_read(json_object *object, const char *key, sandpool_request *request, sandpool_error **error);

/* The program, and then the list's words. Either may be NULL. */
int argv_read(const char *program, json_object *list, sandpool_request *request, sandpool_error **error);

/* The members "cwd" and "env" of any object. */
int surroundings_read(json_object *object, sandpool_request *request, sandpool_error **error);

/* Its members "language" and "code", which must be strings. */
int block_read(json_object *block, sandpool_request *request, sandpool_error **error);

/* Cwd, env, the profile, the agent, the limits and the files: what a run and a job to grade have in common. */
int run_settings_read(json_object *object, sandpool_request *request, sandpool_error **error);

int run_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error);
