#include "config/reader.h"

#include "base/text.h"
#include "config/blanks.h"

#include <ctype.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/param.h>

/* libyaml takes quadratic time in depth, and we do in a mapping's size. */
enum { MAX_DEPTH = 32, MAX_ENTRIES = 1000 };

void reader_complain(struct reader *reader, const yaml_node_t *node, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    reader->failed_line = node->start_mark.line + 1;
    error_set(reader->error, SANDPOOL_E_INVALID, "%s:%zu: %s", reader->file, reader->failed_line, message);
}

bool node_is_null(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return !*text || text_equal(text, "~") || strcasecmp(text, "null") == 0;
}

int node_text(struct reader *reader, const yaml_node_t *node, const char *what, const char **text)
{
    if (node->type != YAML_SCALAR_NODE)
        return reader_fail(reader, node, "'%s' takes a single value, not a list or a mapping", what);
    if (strlen((const char *)node->data.scalar.value) != node->data.scalar.length)
        return reader_fail(reader, node, "'%s' cannot hold a NUL", what);
    *text = (const char *)node->data.scalar.value;
    return 0;
}

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    return yaml_document_get_node(&reader->document, index);
}

static const yaml_node_pair_t *find_pair(struct reader *reader, const yaml_node_t *mapping, const char *name)
{
    if (mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start; pair < mapping->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        if (key->type == YAML_SCALAR_NODE && text_equal((const char *)key->data.scalar.value, name))
            return pair;
    }
    return NULL;
}

const yaml_node_t *node_member(struct reader *reader, const yaml_node_t *mapping, const char *key)
{
    const yaml_node_pair_t *pair = find_pair(reader, mapping, key);
    return pair && !node_is_null(node_at(reader, pair->value)) ? node_at(reader, pair->value) : NULL;
}

size_t node_item_count(const yaml_node_t *list)
{
    return list->type == YAML_SEQUENCE_NODE ? (size_t)(list->data.sequence.items.top - list->data.sequence.items.start)
                                            : 1;
}

size_t node_pair_count(const yaml_node_t *mapping)
{
    return mapping->type == YAML_MAPPING_NODE
               ? (size_t)(mapping->data.mapping.pairs.top - mapping->data.mapping.pairs.start)
               : 0;
}

const yaml_node_t *node_item(struct reader *reader, const yaml_node_t *list, size_t index)
{
    if (index >= node_item_count(list))
        return NULL;
    return list->type == YAML_SEQUENCE_NODE ? node_at(reader, list->data.sequence.items.start[index]) : list;
}

int read_pairs(struct reader *reader, const yaml_node_t *node, const char *what, pair_reader *read, void *context)
{
    if (node_is_null(node))
        return 0;
    if (node->type != YAML_MAPPING_NODE)
        return reader_fail(reader, node, "%s must be a mapping of 'key: value' lines", what);
    if (node_pair_count(node) > MAX_ENTRIES)
        return reader_fail(reader, node, "%s has more than %d entries, which is the limit", what, MAX_ENTRIES);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        const char *name = NULL;
        TRY(node_text(reader, key, "a key", &name));
        const yaml_node_pair_t *first = find_pair(reader, node, name);
        if (first != pair)
            return reader_fail(reader, key, "'%s' is already set on line %zu; keep one", name,
                               node_at(reader, first->key)->start_mark.line + 1);
        TRY(read(reader, key, name, node_at(reader, pair->value), context));
    }
    return 0;
}

/* Levenshtein's, ignoring case, over the first 63 bytes. */
static size_t edit_distance(const char *typed, const char *valid)
{
    size_t row[64];
    size_t length = strnlen(valid, COUNT(row) - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < COUNT(row) - 1; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i]) != valid[j - 1]);
            diagonal = row[j];
            size_t added_or_dropped = MIN(row[j], row[j - 1]) + 1;
            row[j] = MIN(replaced, added_or_dropped);
        }
    }
    return row[length];
}

struct nearest {
    const char *typed;
    const char *name;
    const char *section; /* set when the key belongs one level down */
    size_t distance;
};

static void consider(struct nearest *nearest, const char *name, const char *section)
{
    /* An abbreviation is nearer than its missing letters make it look. */
    bool abbreviates =
        strlen(nearest->typed) >= 3 && (strcasestr(name, nearest->typed) || strcasestr(nearest->typed, name));
    size_t distance = edit_distance(nearest->typed, name);
    distance = 2 * (abbreviates ? MIN(distance, 2) : distance) + (section != NULL);
    if (distance < nearest->distance)
        *nearest = (struct nearest){nearest->typed, name, section, distance};
}

static int fail_unknown_key(struct reader *reader, const yaml_node_t *key, const char *name, const struct field *fields)
{
    struct nearest nearest = {.typed = name, .distance = SIZE_MAX};
    AUTO(buffer_free) struct buffer valid = {0};
    for (const struct field *field = fields; field->name; field++) {
        if (field->read == read_misplaced)
            continue;
        buffer_append_listed(&valid, field->name);
        consider(&nearest, field->name, NULL);
        for (const struct field *inner = field->detail; field->read == read_mapping && inner->name; inner++)
            consider(&nearest, inner->name, field->name);
    }
    return reader_fail(reader, key, "unknown key '%.80s'; the nearest is '%s'%s%s (valid here: %s)", name, nearest.name,
                       nearest.section ? " under " : "", nearest.section ? nearest.section : "", buffer_text(&valid));
}

struct filling {
    const struct field *fields;
    char *target;
};

static int read_field(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                      void *context)
{
    const struct filling *filling = context;
    for (const struct field *field = filling->fields; field->name; field++)
        if (text_equal(field->name, name))
            return node_is_null(value) ? 0 : field->read(reader, value, field, filling->target + field->offset);
    return fail_unknown_key(reader, key, name, filling->fields);
}

int read_mapping(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    return read_pairs(reader, node, field->name, read_field, &(struct filling){field->detail, target});
}

static int fail_syntax(struct reader *reader, const yaml_parser_t *parser, const char *text)
{
    size_t line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += text[i] == '\n';
    bool at_tab = parser->error == YAML_SCANNER_ERROR && parser->buffer.pointer && *parser->buffer.pointer == '\t';
    bool at_star = parser->context && strstr(parser->context, "alias");
    char column[40] = "";
    if (parser->error != YAML_READER_ERROR)
        snprintf(column, sizeof column, " (column %zu)", parser->problem_mark.column + 1);
    reader->failed_line = line;
    return fail(reader->error, SANDPOOL_E_INVALID, "%s:%zu: not valid YAML: %s%s%s", reader->file, line,
                parser->problem ? parser->problem : "out of memory",
                at_tab                               ? "; indent with spaces, not tabs"
                : at_star                            ? "; put quotes around a value that starts with *"
                : parser->error == YAML_READER_ERROR ? "; save the file as UTF-8"
                                                     : "",
                column);
}

static int check_shape(struct reader *reader, yaml_parser_t *parser, const char *text)
{
    bool whole_document_seen = false;
    for (int depth = 0;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(parser, &event))
            return fail_syntax(reader, parser, text);
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;
        const yaml_node_t place = {.start_mark = event.start_mark};
        bool opens = event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
        depth += opens - (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT);
        if (depth > MAX_DEPTH)
            return reader_fail(reader, &place, "nested more than %d deep, which is the limit", MAX_DEPTH);
        if (whole_document_seen && (opens || (event.type == YAML_SCALAR_EVENT && event.data.scalar.length > 0)))
            return reader_fail(reader, &place, "a second YAML document would be ignored; remove the '---' above it");
        whole_document_seen |= event.type == YAML_DOCUMENT_END_EVENT;
    }
}

static int parse_and_read(struct reader *reader, const char *text, size_t size, root_reader *read)
{
    AUTO(yaml_parser_delete) yaml_parser_t checker = {0};
    AUTO(yaml_parser_delete) yaml_parser_t loader = {0};
    if (!yaml_parser_initialize(&checker) || !yaml_parser_initialize(&loader))
        return fail_memory(reader->error);
    yaml_parser_set_input_string(&checker, (const unsigned char *)text, size);
    yaml_parser_set_input_string(&loader, (const unsigned char *)text, size);
    TRY(check_shape(reader, &checker, text));
    if (!yaml_parser_load(&loader, &reader->document))
        return fail_syntax(reader, &loader, text);
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);
    int result = root ? read(reader, root) : 0;
    yaml_document_delete(&reader->document);
    return result;
}

int reader_run(struct reader reader, const char *text, size_t size, root_reader *read)
{
    AUTO(buffer_free) struct buffer clause = {0};
    int result = parse_and_read(&reader, text, size, read);
    if (result == 0 || !reader.failed_line || !reader.error)
        return result;
    blanks_explain_failure(text, size, reader.failed_line, &clause);
    return clause.size ? fail(reader.error, result, "%s; %s", sandpool_error_message(*reader.error), clause.data)
                       : result;
}

int read_misplaced(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    (void)target;
    return reader_fail(reader, node, "unknown key '%s'; %s", field->name, (const char *)field->detail);
}
