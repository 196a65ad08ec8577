/* One call of a tool, and what the tools share. */
#pragma once

#include "front/mcp/call.h"
#include "session/caller.h"

#define TEXT(name, meaning) "\"" name "\":{\"type\":\"string\",\"description\":\"" meaning "\"}"
#define TYPED(name, type, meaning) "\"" name "\":{\"type\":\"" type "\",\"description\":\"" meaning "\"}"
#define SCHEMA(required, properties) "{\"type\":\"object\",\"required\":[" required "],\"properties\":{" properties "}}"
#define SESSION TEXT("session", "The id that an earlier call gave.")
#define SESSION_OR_NEW TEXT("session", "'new' opens a session and gives its id; pass that id to go on in it.")
#define SURROUNDINGS \
    TEXT("cwd", "The folder to start in; the workspace if left out.") \
    ",\"env\":{\"type\":\"object\",\"additionalProperties\":{\"type\":\"string\"},\"description\":\"More " \
    "variables.\"}"

/* A model's context is small. */
enum { MOST_TEXT = 100 << 10, LARGEST_READ = 4 << 20 };

struct use {
    struct mcp *mcp;
    sandpool_request *request;
    json_object *arguments;
    struct json_writer *json; /* inside the list of contents */
    struct buffer text;       /* the last of them */
    struct caller caller;
    struct id opened;
    bool code_failed;
};

/* A table of these ends with a NULL name. */
struct tool {
    const char *name;
    int (*run)(struct use *use, sandpool_error **error);
    const char *description, *schema;
};

/* Sets the caller's session from the arguments. */
int use_find_session(struct use *use, bool may_open, sandpool_error **error);

/* Sets the request's timeout, cwd and env from the arguments. */
int use_read_surroundings(struct use *use, sandpool_error **error);

/* Appends bytes, or their head and tail. */
void use_add_text(struct use *use, const char *bytes, size_t size);

/* Appends a line of its own, unless `note` is NULL. */
void use_add_note(struct use *use, const char *before, const char *note, const char *after);

/* Gives false if the bytes are no image. With `base64` it is a PNG. */
bool use_put_image(struct use *use, const char *base64, const char *bytes, size_t size);
