#include "blocks/filename.h"
#include "blocks/markdown.h"
#include "unit.h"

#include <cmark.h>
#include <sandpool/request.h>

static int describe(const struct fence *fence, void *out, sandpool_error **error)
{
    (void)error;
    buffer_printf(out, "%zu:%s%s%s[%s]", fence->line, fence->tag, fence->closed ? "" : " open",
                  fence->draft ? " draft" : "", fence->code ? fence->code : "stray");
    return 0;
}

static const char *const replies[][2] = {
    {"a\nb\nc\n```py\nx\ny\nz\n```\nd\n```sh\n```", "4:py[x\ny\nz\n]10:sh[]"},
    {"> ```py\n> if a:\n>     b\n> ```\n", "1:py[if a:\n    b\n]"},
    {"- a\n\t```py\n\tif a:\n\t\tb\n\t```\n", "2:py[if a:\n\tb\n]"},
    {"```{.python}\n```\n```js:a.js\n```\n```c++ x\n```\n", "1:python[]3:js[]5:c++[]"},
    {"```\n```\n", "1:[]"},
    {"    ```py\n    indented\n    ```\n", "1:py open[stray]"},
    {"a\nb\nNext: ```py\nx\n```\n", "5: open[]3:py open[stray]"},
    {"a\n<a>\n    ```py\n    if x:\n        y\n    ```\n</a>\n```sh\n```", "3:py[if x:\n    y\n]8:sh[]"},
    {"<a>\n  <b c='d'>\n\n    ```py\n    x\n    ```\n", "4:py[x\n]"},
    {"```html\n<ul>\n    <li>\n```\n", "1:html[<ul>\n    <li>\n]"},
    {"    ```\n    indented\n    ```\n", ""},
    {"```sh a``` b\n", ""},
    {"```py\nx", "1:py open[x\n]"},
    {"````py\nx\n```\n", "1:py open[x\n```\n]"},
    {"```py\nx\n~~~\n", "1:py open[x\n~~~\n]"},
    {"```py\nx\n``` y\n", "1:py open[x\n``` y\n]"},
    {"1. a\n   ```sh\n   rm -r a \\\nb\n", "2:sh open[rm -r a \\\n]"},
    {"1. a\n   ```sh\n   x\n```\n", "2:sh open[x\n]4: open[]"},
    {"<code>\n```py\n<b>&amp; [é](x)\n```\n</code>\n", "2:py[<b>&amp; [é](x)\n]"},
    {"<!--\n<pre>\n```py\n```\n", "3:py[]"},
    {"<THINKING>so\n```py\n```\nyes.</thinking>\n```sh\n```\n", "2:py draft[]5:sh[]"},
    {"```py\n```\n</think>\n```sh\n```\n", "1:py draft[]4:sh[]"},
    {"Models write <think> and `</think>`.\n```py\n```\nand </think>\n", "2:py[]"},
    {"```py\n<think>\n```\n```sh\n</think>\n```\n", "1:py[<think>\n]4:sh[</think>\n]"},
};

START_TEST(fences_are_found)
{
    AUTO(buffer_free) struct buffer found = {0};
    ck_assert_int_eq(markdown_find_fences(replies[_i][0], strlen(replies[_i][0]), describe, &found, NULL), 0);
    ck_assert_str_eq(buffer_text(&found), replies[_i][1]);
}

static int collect_tagged_code(const struct fence *fence, void *out, sandpool_error **error)
{
    (void)error;
    if (*fence->tag && fence->code)
        buffer_printf(out, "[%s]", fence->code);
    return 0;
}

static void collect_with_cmark_alone(const struct buffer *reply, struct buffer *out)
{
    cmark_node *document = cmark_parse_document(reply->data, reply->size, CMARK_OPT_DEFAULT);
    cmark_iter *nodes = cmark_iter_new(document);
    while (cmark_iter_next(nodes) != CMARK_EVENT_DONE) {
        const char *info = cmark_node_get_fence_info(cmark_iter_get_node(nodes));
        if (info && *info)
            buffer_printf(out, "[%s]", cmark_node_get_literal(cmark_iter_get_node(nodes)));
    }
    cmark_iter_free(nodes);
    cmark_node_free(document);
}

START_TEST(the_outline_changes_nothing_where_there_is_no_html)
{
    static const char *const pieces[] = {"\n",  "\n", "\n", "\n```py\n", "\n```\n", "```", "~~~sh",
                                         "~~~", " ",  "  ", " \t",       "> ",      "- ",  "1. ",
                                         "a b", "é",  "`",  "#",         "=",       "*",   "x = 1"};
    for (uint64_t round = 0, seed = 4; round < 30000; round++) {
        AUTO(buffer_free) struct buffer reply = {0};
        AUTO(buffer_free) struct buffer ours = {0};
        AUTO(buffer_free) struct buffer theirs = {0};
        for (int i = 0; i < 25; i++)
            buffer_append_text(&reply, pieces[random_below(&seed, COUNT(pieces))]);
        markdown_find_fences(reply.data, reply.size, collect_tagged_code, &ours, NULL);
        collect_with_cmark_alone(&reply, &theirs);
        if (strcmp(buffer_text(&ours), buffer_text(&theirs)) != 0)
            ck_abort_msg("in '%s' we found %s, and cmark %s", reply.data, ours.data, theirs.data);
    }
}

START_TEST(the_size_of_the_pieces_changes_nothing)
{
    static const char *const starts[] = {"",    "",    "",   " ",   "  ", "   ", "    ", "\t",      ">",
                                         "> ",  "> ",  "- ", "- ",  "-",  "-  ", "-\t",  "-      ", "1. ",
                                         "2) ", "10.", "* ", "   ", "  ", "  ",  "  "};
    static const char *const ends[] = {"",    "",      "",    "a", "a",   "```", "```", "```py",   "```py",    "````",
                                       "~~~", "```a`", "<b>", "#", "===", "---", "* *", "<think>", "</think>", "1"};
    for (uint64_t round = 0, seed = 9; round < 20000; round++) {
        AUTO(buffer_free) struct buffer reply = {0};
        AUTO(buffer_free) struct buffer whole = {0};
        AUTO(buffer_free) struct buffer pieced = {0};
        for (int line = 0; line < 10; line++) {
            for (size_t i = random_below(&seed, 4); i > 0; i--)
                buffer_append_text(&reply, starts[random_below(&seed, COUNT(starts))]);
            buffer_printf(&reply, "%s\n", ends[random_below(&seed, COUNT(ends))]);
        }
        buffer_truncate(&reply, reply.size - round % 2);
        markdown_find_fences_by(SIZE_MAX, reply.data, reply.size, describe, &whole, NULL);
        markdown_find_fences_by(1 + round % 3 * 7, reply.data, reply.size, describe, &pieced, NULL);
        if (strcmp(buffer_text(&whole), buffer_text(&pieced)) != 0)
            ck_abort_msg("in '%s' the whole has %s, and the pieces %s", reply.data, whole.data, pieced.data);
    }
}

static const struct {
    const char *unit;
    int result;
} floods[] = {{">", 0}, {"![[]()", 0}, {"- ", 0}, {"a\n", 0}, {"<!--", 0}, {"- a\n", SANDPOOL_E_LIMIT}};

START_TEST(a_hostile_reply_is_parsed_or_refused)
{
    AUTO(buffer_free) struct buffer reply = {0};
    AUTO(buffer_free) struct buffer found = {0};
    while (reply.size < 4 << 20)
        buffer_append_text(&reply, floods[_i].unit);
    ck_assert_int_eq(markdown_find_fences(reply.data, reply.size, describe, &found, NULL), floods[_i].result);
}

static const char *const first_lines[][2] = {
    {"# filename: a.py\nb", "a.py"},
    {"#Filename : ./src/a.py  # the tool", "src/a.py"},
    {"// filename: my tool.js (new)", "my tool.js"},
    {"# filename: `a (1).py`", "a (1).py"},
    {"# filename: /workspace/a.py", "a.py"},
    {"# filename: /workspaces/a.py", "/workspaces/a.py"},
    {"# filename:\na.py", ""},
    {"# filenames: a.py", ""},
    {"\n# filename: a.py", ""},
    {"# filename", ""},
};

START_TEST(a_filename_is_read_from_the_first_line)
{
    AUTO(buffer_free) struct buffer name = {0};
    ck_assert_int_eq(filename_find(first_lines[_i][0], "//", "/workspace", &name), *first_lines[_i][1] != '\0');
    ck_assert_str_eq(buffer_text(&name), first_lines[_i][1]);
}

void add_markdown_tests(TCase *tests)
{
    tcase_add_loop_test(tests, fences_are_found, 0, COUNT(replies));
    tcase_add_test(tests, the_outline_changes_nothing_where_there_is_no_html);
    tcase_add_test(tests, the_size_of_the_pieces_changes_nothing);
    tcase_add_loop_test(tests, a_hostile_reply_is_parsed_or_refused, 0, COUNT(floods));
    tcase_add_loop_test(tests, a_filename_is_read_from_the_first_line, 0, COUNT(first_lines));
}
