/* Reads YAML into structs from tables of fields. Every error names the file and the line. */
#pragma once

#include "config/config.h"

#include <yaml.h>

struct reader {
    const char *file;
    yaml_document_t document;
    sandpool_config *config; /* the field readers need one */
    void *context;
    sandpool_error **error;
    size_t failed_line; /* of the last complaint */
};

struct field;

/* `target` is the struct's address plus the field's offset. */
typedef int field_reader(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target);

/* As a `min`: 0 is allowed, and means just that. */
enum { ZERO_IS_A_VALUE = -1 };

/* A table of these ends with a NULL name. */
struct field {
    const char *name;
    field_reader *read;
    size_t offset;
    const void *detail; /* its type depends on `read` */
    int64_t min, max;   /* for quantities; a `min` of 0 lets "none" stand for 0 */
};

typedef int root_reader(struct reader *reader, const yaml_node_t *root);

/* Parses `text`, and calls `read` unless it is empty. */
int reader_run(struct reader reader, const char *text, size_t size, root_reader *read);

__attribute__((format(printf, 3, 4))) void reader_complain(struct reader *reader, const yaml_node_t *node,
                                                           const char *format, ...);
#define reader_fail(...) (reader_complain(__VA_ARGS__), (int)SANDPOOL_E_INVALID)

/* Whether a value was left out, which keeps the default. */
bool node_is_null(const yaml_node_t *node);

/* A scalar's text, valid while the document is. `what` names it in messages. */
int node_text(struct reader *reader, const yaml_node_t *node, const char *what, const char **text);

/* The value under `key` in a mapping, or NULL. */
const yaml_node_t *node_member(struct reader *reader, const yaml_node_t *mapping, const char *key);

/* A sequence's items by index, or NULL past the last. Any other node stands for a list of itself. */
const yaml_node_t *node_item(struct reader *reader, const yaml_node_t *list, size_t index);
size_t node_item_count(const yaml_node_t *list);

/* 0 for anything but a mapping. */
size_t node_pair_count(const yaml_node_t *mapping);

typedef int pair_reader(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                        void *context);

/* Calls `read` for each pair of a mapping, and refuses repeated keys. */
int read_pairs(struct reader *reader, const yaml_node_t *node, const char *what, pair_reader *read, void *context);

/* Field readers, each with the type of its target and of its detail. */
field_reader read_mapping;   /* a struct; its field table */
field_reader read_nothing;   /* for a key that is looked up with node_member, because order matters */
field_reader read_misplaced; /* for a key that people try and that is not valid here; what to tell them */
field_reader read_text;      /* const char *; a text_rule or NULL */
field_reader read_host_path; /* const char *, with a leading ~ made the home folder */
field_reader read_texts;     /* struct texts; a text_rule or NULL */
field_reader read_command;   /* struct texts: a program of this host and its arguments */
field_reader read_bool;      /* bool */
field_reader read_choice;    /* int, the index; NULL-terminated names */
field_reader read_choices;   /* unsigned, a bit for each index; NULL-terminated names */
field_reader read_size;      /* int64_t */
field_reader read_duration;  /* int64_t */
field_reader read_cpus;      /* int64_t */
field_reader read_count;     /* int64_t */

struct text_rule {
    bool (*holds)(const char *text);
    const char *expected;
};
