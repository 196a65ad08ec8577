#include "base/json.h"

#include "base/blanks.h"
#include "base/calendar.h"
#include "base/text.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <sys/param.h>
#include <unistr.h>

/* A multiple of three, so that pieces of base64 join without padding. */
enum { PIECE = 12 << 10 };

json_object *json_member(json_object *object, const char *name, json_type type)
{
    json_object *member = NULL;
    return json_object_object_get_ex(object, name, &member) && json_object_is_type(member, type) ? member : NULL;
}

const char *json_member_text(json_object *object, const char *name)
{
    json_object *member = json_member(object, name, json_type_string);
    return member ? json_object_get_string(member) : "";
}

bool json_member_flag(json_object *object, const char *name)
{
    return json_object_get_boolean(json_member(object, name, json_type_boolean));
}

json_object *json_member_item(json_object *object, const char *name, size_t index)
{
    json_object *array = json_member(object, name, json_type_array);
    return array ? json_object_array_get_idx(array, index) : NULL;
}

time_t json_member_time(json_object *object, const char *name)
{
    int64_t milliseconds = 0;
    return parse_time(json_member_text(object, name), &milliseconds) ? milliseconds / 1000 : 0;
}

int64_t json_member_integer(json_object *object, const char *name, int64_t otherwise)
{
    json_object *member = json_member(object, name, json_type_int);
    return member ? json_object_get_int64(member) : otherwise;
}

void json_place_advance(struct json_place *place, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        place->lines += bytes[i] == '\n';
        place->characters = bytes[i] == '\n' ? 0 : place->characters + !text_is_continuation(bytes[i]);
    }
}

void json_describe_fault(const char *problem, struct json_place place, const char *rest, size_t size,
                         struct buffer *text)
{
    ucs4_t character = 0;
    buffer_printf(text, "%s at line %zu, column %zu", problem, place.lines + 1, place.characters + 1);
    if (size > 0 && u8_mbtouc(&character, (const uint8_t *)rest, size) && is_false_blank(character)) {
        buffer_append_text(text, ", which has ");
        false_blank_describe(character, text);
    }
}

json_object *json_read(const char *text, struct buffer *fault)
{
    json_tokener *tokener = json_tokener_new();
    struct json_place place = {0};
    if (!tokener) {
        buffer_append_text(fault, "out of memory");
        return NULL;
    }
    json_object *value = json_tokener_parse_ex(tokener, text, -1);
    enum json_tokener_error state = json_tokener_get_error(tokener);
    size_t used = strnlen(text, json_tokener_get_parse_end(tokener));
    json_tokener_free(tokener);
    if (state != json_tokener_success) {
        json_place_advance(&place, text, used);
        json_describe_fault(json_tokener_error_desc(state), place, text + used, strlen(text + used), fault);
    }
    return value;
}

static bool skip_digits(const char **text)
{
    size_t count = strspn(*text, "0123456789");
    *text += count;
    return count > 0;
}

bool json_is_number(const char *text)
{
    text += *text == '-';
    if ((text[0] == '0' && strspn(text, "0123456789") > 1) || !skip_digits(&text))
        return false;
    if (*text == '.' && (text++, !skip_digits(&text)))
        return false;
    if (*text != 'e')
        return !*text;
    text += text[1] == '+' || text[1] == '-' ? 2 : 1;
    return skip_digits(&text) && !*text;
}

bool json_decode_base64(json_object *text, struct buffer *bytes)
{
    return text && text_decode_base64(json_object_get_string(text), (size_t)json_object_get_string_len(text), bytes);
}

void json_write_printable(FILE *stream, const char *text, size_t size)
{
    size_t written = 0;
    for (size_t at = 0, length = 1; at < size; at += length) {
        ucs4_t character = (uint8_t)text[at];
        length = character < 0x80 ? 1 : (size_t)u8_mbtouc(&character, (const uint8_t *)text + at, size - at);
        if (!((character >= 0x7F && character < 0xA0) || text_moves_text(character)))
            continue;
        fwrite(text + written, 1, at - written, stream);
        fprintf(stream, "\\u%04x", character);
        written = at + length;
    }
    fwrite(text + written, 1, size - written, stream);
}

static void write_piece(struct json_writer *writer, const struct buffer *piece)
{
    AUTO(json_object_put_p) json_object *string = json_object_new_string_len(buffer_text(piece), (int)piece->size);
    size_t size = 0;
    const char *quoted =
        string ? json_object_to_json_string_length(string, JSON_C_TO_STRING_NOSLASHESCAPE, &size) : NULL;
    if (quoted && !piece->failed)
        json_write_printable(writer->stream, quoted + 1, size - 2);
    else
        writer->failed = true;
}

static void write_string(struct json_writer *writer, const char *text, size_t size)
{
    struct text_decoder decoder = {0};
    AUTO(buffer_free) struct buffer piece = {0};
    fputc('"', writer->stream);
    /* Keys, ids and hashes are most of an audit record, and need no escaping. */
    size_t plain = 0;
    while (plain < size && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' && text[plain] != '\\')
        plain++;
    if (plain > 0)
        fwrite(text, 1, plain, writer->stream);
    for (size_t at = plain; at < size; at += PIECE) {
        buffer_truncate(&piece, 0);
        text_decode(&decoder, text + at, MIN(size - at, PIECE), &piece);
        if (size - at <= PIECE)
            text_decode_end(&decoder, &piece);
        write_piece(writer, &piece);
    }
    fputc('"', writer->stream);
}

static void begin_value(struct json_writer *writer, const char *key)
{
    if (writer->needs_comma)
        fputc(',', writer->stream);
    writer->needs_comma = true;
    if (key) {
        write_string(writer, key, strlen(key));
        fputc(':', writer->stream);
    }
}

void json_open(struct json_writer *writer, const char *key, char bracket)
{
    begin_value(writer, key);
    fputc(bracket, writer->stream);
    writer->needs_comma = false;
}

void json_close(struct json_writer *writer, char bracket)
{
    fputc(bracket, writer->stream);
    writer->needs_comma = true;
}

void json_put_sized_text(struct json_writer *writer, const char *key, const char *text, size_t size)
{
    begin_value(writer, key);
    write_string(writer, text, size);
}

void json_put_text(struct json_writer *writer, const char *key, const char *text)
{
    if (text)
        json_put_sized_text(writer, key, text, strlen(text));
    else
        json_put_literal(writer, key, "null");
}

void json_put_format(struct json_writer *writer, const char *key, const char *format, ...)
{
    AUTO(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    writer->failed |= text.failed;
    json_put_text(writer, key, buffer_text(&text));
}

void json_put_texts(struct json_writer *writer, const char *key, const char *const *texts, size_t count)
{
    json_open(writer, key, '[');
    for (size_t i = 0; i < count; i++)
        json_put_text(writer, NULL, texts[i]);
    json_close(writer, ']');
}

void json_put_base64(struct json_writer *writer, const char *key, const void *bytes, size_t size)
{
    begin_value(writer, key);
    fputc('"', writer->stream);
    for (size_t at = 0; at < size; at += PIECE) {
        char encoded[PIECE / 3 * 4 + 1];
        fputs(sodium_bin2base64(encoded, sizeof encoded, (const uint8_t *)bytes + at, MIN(size - at, PIECE),
                                sodium_base64_VARIANT_ORIGINAL),
              writer->stream);
    }
    fputc('"', writer->stream);
}

void json_put_integer(struct json_writer *writer, const char *key, int64_t value)
{
    begin_value(writer, key);
    fprintf(writer->stream, "%" PRId64, value);
}

/* Not %f, which follows the locale of the program that uses the library. */
void json_put_thousandths(struct json_writer *writer, const char *key, uint64_t thousandths)
{
    begin_value(writer, key);
    fprintf(writer->stream, "%" PRIu64 ".%03" PRIu64, thousandths / 1000, thousandths % 1000);
}

void json_put_bool(struct json_writer *writer, const char *key, bool value)
{
    json_put_literal(writer, key, value ? "true" : "false");
}

void json_put_literal(struct json_writer *writer, const char *key, const char *json)
{
    begin_value(writer, key);
    fputs(json, writer->stream);
}

bool json_finish(struct json_writer *writer)
{
    return fflush(writer->stream) == 0 && !ferror(writer->stream) && !writer->failed;
}

bool json_compose(struct buffer *text, void (*put)(struct json_writer *json, const void *context), const void *context)
{
    struct json_writer json = {.stream = buffer_stream(text)};
    if (!json.stream)
        return false;
    json_open(&json, NULL, '{');
    put(&json, context);
    json_close(&json, '}');
    bool written = json_finish(&json);
    fclose(json.stream);
    return written;
}
