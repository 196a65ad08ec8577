/* What to run, and what to do with what comes back. */
#ifndef SANDPOOL_REQUEST_H
#define SANDPOOL_REQUEST_H

#include <sandpool/error.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SANDPOOL_MAX_CODE_BYTES (16 << 20) /* of a reply, or of all added blocks together */
#define SANDPOOL_MAX_BLOCKS 1000
#define SANDPOOL_MAX_STDIN_BYTES (32 << 20)
#define SANDPOOL_MAX_FILES 10000           /* going in, and again coming out */
#define SANDPOOL_MAX_KEPT_BYTES (32 << 20) /* of file contents in one result */

typedef struct sandpool_request sandpool_request;

typedef enum sandpool_stream {
    SANDPOOL_STDOUT = 1,
    SANDPOOL_STDERR = 2,
} sandpool_stream;

/* Gets a block's output as it arrives, whole and unchanged: the bytes need not be text. */
typedef void sandpool_output_fn(void *context, sandpool_stream stream, const void *bytes, size_t size);

/* Gets one line, with no control characters, about slow work such as a pull. */
typedef void sandpool_progress_fn(void *context, const char *line);

int sandpool_request_new(sandpool_request **request, sandpool_error **error);
void sandpool_request_free(sandpool_request *request);

/* A request holds either one Markdown reply or added blocks. Both must be UTF-8 with no NUL;
 * a byte-order mark and CRLF line ends are accepted. */
int sandpool_request_set_markdown(sandpool_request *request, const char *text, size_t size, sandpool_error **error);
int sandpool_request_add_block(sandpool_request *request, const char *language, const char *code, size_t size,
                               sandpool_error **error);

/* The language of fences that have no tag. Without one they are skipped. */
int sandpool_request_set_default_language(sandpool_request *request, const char *language, sandpool_error **error);

/* Goes to the first block that runs. */
int sandpool_request_set_stdin(sandpool_request *request, const void *bytes, size_t size, sandpool_error **error);

/* For each block. sandpool_run refuses more than the profile's max_timeout. */
int sandpool_request_set_timeout(sandpool_request *request, double seconds, sandpool_error **error);

/* For each block, and no more than the profile allows. A block that uses more CPU time ends as SANDPOOL_TIMEOUT. One
 * whose measured peak is above `bytes` ends as SANDPOOL_OUT_OF_MEMORY, but only the profile's limit stops it. */
int sandpool_request_set_cpu_time(sandpool_request *request, double seconds, sandpool_error **error);
int sandpool_request_set_memory(sandpool_request *request, int64_t bytes, sandpool_error **error);

/* Python blocks buffer their stdout. That is faster for many lines, but it comes later, and is lost at a timeout. */
void sandpool_request_buffer_output(sandpool_request *request);

/* The folder that blocks or a process start in: a path from the workspace, or an absolute one. */
int sandpool_request_set_cwd(sandpool_request *request, const char *folder, sandpool_error **error);

/* Adds to the environment of blocks, of a process, or of a session that is opened with this request. */
int sandpool_request_set_variable(sandpool_request *request, const char *name, const char *value,
                                  sandpool_error **error);

int sandpool_request_set_profile(sandpool_request *request, const char *profile, sandpool_error **error);

/* Runs in this session, after its earlier runs have ended. */
int sandpool_request_set_session(sandpool_request *request, const char *id, sandpool_error **error);

/* A name for the caller, which the result repeats. */
int sandpool_request_set_agent(sandpool_request *request, const char *agent, sandpool_error **error);

/* Puts a file in the workspace before the first block. `name` is a relative path with no "..". */
int sandpool_request_add_file(sandpool_request *request, const char *name, const void *bytes, size_t size,
                              sandpool_error **error);

/* The same, from a regular file on the host, which is read when the run starts. */
int sandpool_request_add_host_file(sandpool_request *request, const char *name, const char *host_path,
                                   sandpool_error **error);

/* Saves the files that the run made or changed under `folder`, which the run creates, and nowhere else. */
int sandpool_request_set_output_folder(sandpool_request *request, const char *folder, sandpool_error **error);

/* Keeps those files' contents in the result, up to SANDPOOL_MAX_KEPT_BYTES. */
void sandpool_request_keep_files(sandpool_request *request);

/* Makes sandpool_run stop at the policy's verdict: SANDPOOL_OK, SANDPOOL_REJECTED or SANDPOOL_NO_CODE. No code runs. */
void sandpool_request_check_only(sandpool_request *request);

/* Callbacks run on the thread that called sandpool_run. */
void sandpool_request_on_output(sandpool_request *request, sandpool_output_fn *callback, void *context);
void sandpool_request_on_progress(sandpool_request *request, sandpool_progress_fn *callback, void *context);

/* Ends the request's run, and any later run of it. Safe from any thread and from a signal handler. */
void sandpool_request_cancel(sandpool_request *request);

#ifdef __cplusplus
}
#endif

#endif
