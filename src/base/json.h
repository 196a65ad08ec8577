/* JSON in and out. Writing streams, so that a large result is never held twice. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

DEFINE_RELEASE(json_object, json_object_put)

/* The member of that name and type, or NULL. `object` may be NULL or of any type. */
json_object *json_member(json_object *object, const char *name, json_type type);

/* A string member, or "". */
const char *json_member_text(json_object *object, const char *name);

/* A boolean member, or false. */
bool json_member_flag(json_object *object, const char *name);

/* An item of an array member, or NULL past the last. */
json_object *json_member_item(json_object *object, const char *name, size_t index);

/* A member such as "2026-01-31T03:00:00Z", to the second, or 0. */
time_t json_member_time(json_object *object, const char *name);

/* An integer member, or `otherwise`. */
int64_t json_member_integer(json_object *object, const char *name, int64_t otherwise);

/* Where a reader has got to in a text. Start with a zeroed one. */
struct json_place {
    size_t lines;      /* that have ended */
    size_t characters; /* since then */
};

void json_place_advance(struct json_place *place, const char *bytes, size_t size);

/* Appends "PROBLEM at line L, column C", and names an invisible character that `rest`, the text from there, starts
 * with. */
void json_describe_fault(const char *problem, struct json_place place, const char *rest, size_t size,
                         struct buffer *text);

/* Reads a whole text that a person may have written, as leniently as json_tokener_parse. For bad JSON it gives NULL,
 * and appends what json_describe_fault does. */
json_object *json_read(const char *text, struct buffer *fault);

/* By JSON's own grammar, which is stricter than json-c's. */
bool json_is_number(const char *text);

/* Appends a string's decoded bytes. False for bad base64, for NULL, and when memory runs out. */
bool json_decode_base64(json_object *text, struct buffer *bytes);

/* Writes JSON with the controls escaped that it allows bare, but that a terminal would obey or take for a line's end.
 */
void json_write_printable(FILE *stream, const char *text, size_t size);

/* Start with {.stream = ...}. In every call, `key` is NULL for the top value and inside an array. */
struct json_writer {
    FILE *stream;
    bool needs_comma;
    bool failed;
};

/* `bracket` is one of { [ and then one of } ]. */
void json_open(struct json_writer *writer, const char *key, char bracket);
void json_close(struct json_writer *writer, char bracket);

/* Bad UTF-8 is replaced. A NULL text is null. */
void json_put_text(struct json_writer *writer, const char *key, const char *text);
void json_put_sized_text(struct json_writer *writer, const char *key, const char *text, size_t size);
__attribute__((format(printf, 3, 4))) void json_put_format(struct json_writer *writer, const char *key,
                                                           const char *format, ...);
void json_put_texts(struct json_writer *writer, const char *key, const char *const *texts, size_t count);
void json_put_base64(struct json_writer *writer, const char *key, const void *bytes, size_t size);
void json_put_integer(struct json_writer *writer, const char *key, int64_t value);
void json_put_thousandths(struct json_writer *writer, const char *key, uint64_t thousandths);
void json_put_bool(struct json_writer *writer, const char *key, bool value);

/* `json` is already JSON. */
void json_put_literal(struct json_writer *writer, const char *key, const char *json);

/* Flushes, and tells whether all was written. */
bool json_finish(struct json_writer *writer);

/* Appends the one object whose members `put` writes. False when memory runs out. */
bool json_compose(struct buffer *text, void (*put)(struct json_writer *json, const void *context), const void *context);
