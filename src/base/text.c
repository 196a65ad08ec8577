#include "base/text.h"

#include <sodium.h>
#include <unistr.h>

#define REPLACEMENT "\xEF\xBF\xBD"

/* Returns how many bytes it used, which is all but an unfinished last character. */
static size_t decode_whole(const uint8_t *bytes, size_t size, struct buffer *text)
{
    size_t used = 0;
    while (used < size) {
        const uint8_t *bad = u8_check(bytes + used, size - used);
        size_t good = bad ? (size_t)(bad - bytes) - used : size - used;
        buffer_append(text, bytes + used, good);
        used += good;
        ucs4_t character = 0;
        if (!bad || u8_mbtoucr(&character, bad, size - used) == -2)
            break;
        buffer_append_text(text, REPLACEMENT);
        /* The bytes that began a character well enough count as one fault. */
        size_t fault = 1;
        while (used + fault < size && u8_mbtoucr(&character, bad, fault + 1) == -2)
            fault++;
        used += fault;
    }
    return used;
}

void text_decode(struct text_decoder *decoder, const void *bytes, size_t size, struct buffer *text)
{
    const uint8_t *next = bytes;
    for (; decoder->held_size > 0 && size > 0; size--) {
        decoder->held[decoder->held_size++] = *next++;
        size_t used = decode_whole(decoder->held, decoder->held_size, text);
        decoder->held_size -= used;
        memmove(decoder->held, decoder->held + used, decoder->held_size);
    }
    if (size == 0)
        return;
    size_t used = decode_whole(next, size, text);
    decoder->held_size = size - used;
    memcpy(decoder->held, next + used, decoder->held_size);
}

void text_decode_end(struct text_decoder *decoder, struct buffer *text)
{
    if (decoder->held_size > 0)
        buffer_append_text(text, REPLACEMENT);
    decoder->held_size = 0;
}

void text_repair(const void *bytes, size_t size, struct buffer *text)
{
    struct text_decoder decoder = {0};
    text_decode(&decoder, bytes, size, text);
    text_decode_end(&decoder, text);
}

void text_escape(const char *text, size_t size, const char *keep, struct buffer *shown)
{
    size_t copied = 0;
    for (size_t at = 0, length = 1; at < size; at += length) {
        ucs4_t character = 0;
        length = (size_t)u8_mbtouc(&character, (const uint8_t *)text + at, size - at);
        bool is_control =
            character < 0x20 ? !character || !strchr(keep, (int)character) : character >= 0x7F && character < 0xA0;
        if (!is_control && (*keep || !text_moves_text(character)))
            continue;
        buffer_append(shown, text + copied, at - copied);
        buffer_printf(shown, is_control ? "\\x%02x" : "\\u%04x", character);
        copied = at + length;
    }
    buffer_append(shown, text + copied, size - copied);
}

char *text_line(const char *bytes)
{
    struct buffer repaired = {0};
    struct buffer shown = {0};
    text_repair(bytes, strlen(bytes), &repaired);
    text_escape(buffer_text(&repaired), repaired.size, "", &shown);
    if (repaired.failed || !buffer_reserve(&shown, 0))
        buffer_free(&shown);
    buffer_free(&repaired);
    return shown.data;
}

char *text_format_line(const char *format, va_list arguments)
{
    char raw[4096];
    vsnprintf(raw, sizeof raw, format, arguments);
    return text_line(raw);
}

void text_trim(struct buffer *text)
{
    buffer_drop_front(text, text_starts_with(buffer_text(text), "\xEF\xBB\xBF") ? 3 : 0);
    while (text->size > 0 && text->data[text->size - 1] && strchr(" \t\r\n", text->data[text->size - 1]))
        buffer_truncate(text, text->size - 1);
}

bool text_decode_base64(const char *text, size_t size, struct buffer *bytes)
{
    char *room = buffer_reserve(bytes, size);
    if (!room ||
        sodium_base642bin((uint8_t *)room, size, text, size, "\r\n", &size, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return false;
    buffer_commit(bytes, size);
    return true;
}

void text_append_shell_word(struct buffer *line, const char *word)
{
    /* A bare first word could be a keyword, and would then name no program. */
    static const char *const keywords[] = {"if",   "then", "elif",   "else", "fi",   "while",    "until", "do",
                                           "done", "for",  "select", "case", "esac", "function", "in",    "coproc"};
    bool is_plain = *word && !word[strspn(word, line->size ? NAME_LETTERS "./-+:,@=" : NAME_LETTERS "./-+:,@")];
    for (size_t i = 0; line->size == 0 && i < sizeof keywords / sizeof *keywords; i++)
        is_plain &= !text_equal(word, keywords[i]);
    buffer_printf(line, "%s%s", line->size ? " " : "", is_plain ? "" : "'");
    for (; *word; word++)
        buffer_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_append_text(line, is_plain ? "" : "'");
}
