#include "base/multipart.h"

#include "base/text.h"

#include <curl/curl.h>
#include <strings.h>

#define BLANKS " \t"
#define INVALID "the form is not valid multipart/form-data: "

DEFINE_RELEASE(char, curl_free)

static bool starts_like(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool ends_value(const char *rest)
{
    rest += strspn(rest, BLANKS);
    return !*rest || *rest == ';';
}

/* Gives what follows the value. Browsers send a backslash as it is, so one counts only before a quote in the middle. */
static const char *read_value(const char *text, struct buffer *value)
{
    if (*text != '"') {
        buffer_append(value, text, strcspn(text, ";"));
        text_trim(value);
        return text + strcspn(text, ";");
    }
    for (text++; *text && *text != '"'; text++) {
        text += text[0] == '\\' && text[1] == '"' && !ends_value(text + 2);
        buffer_append(value, text, 1);
    }
    return text;
}

/* For a header such as: form-data; name=file; filename="a;b". */
static bool find_parameter(const char *header, const char *name, struct buffer *value)
{
    while ((header = strchr(header, ';'))) {
        header += 1 + strspn(header + 1, BLANKS);
        bool is_wanted = strcspn(header, "=;" BLANKS) == strlen(name) && starts_like(header, name);
        header += strcspn(header, "=;");
        if (*header != '=')
            continue;
        buffer_truncate(value, 0);
        header = read_value(header + 1 + strspn(header + 1, BLANKS), value);
        if (is_wanted)
            return true;
    }
    return false;
}

static int set_delimiter(struct multipart *form, const char *content_type, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer boundary = {0};
    struct buffer *delimiter = &form->delimiters[form->depth];
    if (!find_parameter(content_type, "boundary", &boundary) || boundary.size == 0 ||
        boundary.size > MULTIPART_LONGEST_BOUNDARY)
        return fail(error, SANDPOOL_E_INVALID, INVALID "Content-Type needs a boundary of 1 to %d bytes",
                    MULTIPART_LONGEST_BOUNDARY);
    buffer_truncate(delimiter, 0);
    buffer_printf(delimiter, "\r\n--%s", boundary.data);
    return delimiter->failed || boundary.failed ? fail_memory(error) : 0;
}

int multipart_begin(struct multipart *form, const char *content_type, sandpool_error **error)
{
    /* The first delimiter needs no line's end before it. */
    buffer_append_text(&form->held, "\r\n");
    return set_delimiter(form, content_type, error);
}

/* filename* is CHARSET'LANGUAGE'NAME, with the name percent-encoded. */
static int begin_part(struct multipart *form, const char *disposition, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer value = {0};
    const char *quote = find_parameter(disposition, "filename*", &value) && starts_like(buffer_text(&value), "utf-8'")
                            ? strchr(value.data + strlen("utf-8'"), '\'')
                            : NULL;
    if (!quote && !find_parameter(disposition, "filename", &value))
        return value.failed ? fail_memory(error) : 0;
    int size = 0;
    AUTO(curl_free_p) char *exact = quote ? curl_easy_unescape(NULL, quote + 1, 0, &size) : NULL;
    if (value.failed || (quote && !exact))
        return fail_memory(error);
    if (exact && strlen(exact) != (size_t)size)
        return fail(error, SANDPOOL_E_INVALID, INVALID "a file's name cannot hold a NUL");
    form->stage = MULTIPART_IN_FILE;
    return form->sink.begin_file(form->sink.context, exact ? exact : buffer_text(&value), exact != NULL, error);
}

/* `text` runs from the end of a delimiter to the end of the last header. */
static int read_headers(struct multipart *form, const char *text, size_t size, sandpool_error **error)
{
    AUTO(free_p) char *lines = strndup(text, size);
    const char *disposition = "";
    const char *type = "";
    char *rest = NULL;
    if (!lines)
        return fail_memory(error);
    if (strlen(lines) != size || !strchr("\r", lines[strspn(lines, BLANKS)]))
        return fail(error, SANDPOOL_E_INVALID, INVALID "a boundary is not followed by lines of headers");
    for (const char *line = strtok_r(lines, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        disposition = starts_like(line, "Content-Disposition:") ? line : disposition;
        type = starts_like(line, "Content-Type:") ? strchr(line, ':') + 1 : type;
    }
    form->stage = MULTIPART_SKIPPING;
    if (form->depth > 0 || !starts_like(type + strspn(type, BLANKS), "multipart/mixed"))
        return begin_part(form, disposition, error);
    form->depth++;
    return set_delimiter(form, type, error);
}

/* These two use up some of the bytes, and give 1 if there may be more to do with the rest. */
static int pass_headers(struct multipart *form, const char *bytes, size_t size, size_t *used, sandpool_error **error)
{
    if (text_starts_with(bytes, "--")) {
        form->stage = form->depth > 0 ? MULTIPART_SKIPPING : MULTIPART_ENDED;
        form->depth = 0;
        return 1;
    }
    const char *end = memmem(bytes, size < MULTIPART_MOST_HEADERS ? size : MULTIPART_MOST_HEADERS, "\r\n\r\n", 4);
    if (!end && size >= MULTIPART_MOST_HEADERS)
        return fail(error, SANDPOOL_E_LIMIT, "the headers of a form's part are larger than 16 KiB, which is the limit");
    if (!end)
        return 0;
    TRY(read_headers(form, bytes, (size_t)(end - bytes), error));
    *used += (size_t)(end - bytes) + 2;
    form->unwanted = 2;
    return 1;
}

static int pass_content(struct multipart *form, const char *bytes, size_t size, size_t *used, sandpool_error **error)
{
    const struct buffer *delimiter = &form->delimiters[form->depth];
    const char *end = memmem(bytes, size, delimiter->data, delimiter->size);
    size_t content = end ? (size_t)(end - bytes) : size > delimiter->size ? size - delimiter->size : 0;
    size_t dropped = content < form->unwanted ? content : form->unwanted;
    form->unwanted -= dropped;
    if (form->stage == MULTIPART_IN_FILE && content > dropped)
        TRY(form->sink.take_bytes(form->sink.context, bytes + dropped, content - dropped, error));
    *used += content + (end ? delimiter->size : 0);
    form->stage = end ? MULTIPART_IN_HEADERS : form->stage;
    return end != NULL;
}

int multipart_feed(struct multipart *form, const char *bytes, size_t size, sandpool_error **error)
{
    struct buffer *held = &form->held;
    size_t used = 0;
    buffer_append(held, bytes, size);
    if (held->failed)
        return fail_memory(error);
    for (int more = 1; more && form->stage != MULTIPART_ENDED;) {
        more = (form->stage == MULTIPART_IN_HEADERS ? pass_headers : pass_content)(form, held->data + used,
                                                                                   held->size - used, &used, error);
        TRY(more);
    }
    buffer_drop_front(held, form->stage == MULTIPART_ENDED ? held->size : used);
    return 0;
}

int multipart_end(const struct multipart *form, sandpool_error **error)
{
    return form->stage == MULTIPART_ENDED
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "the form is cut short, or lacks the boundary that its type names");
}

void multipart_free(struct multipart *form)
{
    buffer_free(&form->held);
    for (size_t i = 0; i < COUNT(form->delimiters); i++)
        buffer_free(&form->delimiters[i]);
}
