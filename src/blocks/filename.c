#include "blocks/filename.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"

#include <strings.h>

#define BLANKS " \t"
#define LABEL "filename"

/* A name may hold spaces, so it ends only at what starts a remark. */
static size_t name_length(const char *name)
{
    static const char *const remarks[] = {" (", " #", " //", " - ", " -- ", " <-", "  ", "\t"};
    size_t length = strcspn(name, "\n");
    for (size_t i = 0; i < COUNT(remarks); i++) {
        const char *remark = memmem(name, length, remarks[i], strlen(remarks[i]));
        length = remark ? (size_t)(remark - name) : length;
    }
    while (length > 0 && name[length - 1] == ' ')
        length--;
    return length;
}

bool filename_find(const char *code, const char *comment, const char *workspace, struct buffer *name)
{
    code += strspn(code, BLANKS);
    if (!text_starts_with(code, comment) && *code != '#')
        return false;
    code += *code == '#' ? 1 : strlen(comment);
    code += strspn(code, BLANKS);
    if (strncasecmp(code, LABEL, strlen(LABEL)) != 0)
        return false;
    code += strlen(LABEL);
    code += strspn(code, BLANKS);
    if (*code++ != ':')
        return false;
    code += strspn(code, BLANKS);

    bool quoted = *code && strchr("\"'`", *code);
    size_t length = quoted ? strcspn(code + 1, (const char[]){*code, '\n', '\0'}) : name_length(code);
    buffer_append(name, code + quoted, length);
    if (path_is_under(buffer_text(name), workspace) && name->size > strlen(workspace) + 1)
        buffer_drop_front(name, strlen(workspace) + 1);
    size_t dots = 0;
    while (text_starts_with(buffer_text(name) + dots, "./"))
        dots += 2;
    buffer_drop_front(name, dots);
    return length > 0;
}
