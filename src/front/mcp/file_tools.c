#include "front/mcp/file_tools.h"

#include "base/files.h"
#include "base/text.h"
#include "http/body.h"
#include "session/files.h"
#include "session/streams.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistr.h>

#define PATH TEXT("path", "Relative to the workspace, or absolute.")

/* Before the session, so that a bad call opens none. */
static int read_path(const struct use *use, const char *key, const char **path, sandpool_error **error)
{
    TRY(body_name(use->arguments, key, path, error));
    if (!*path || !**path)
        return fail(error, SANDPOOL_E_INVALID, "'%s' must name a file inside the workspace, or be an absolute path",
                    key);
    *path = text_equal(*path, ".") ? "" : text_starts_with(*path, "./") ? *path + 2 : *path;
    return session_check_path(*path, error);
}

static int read_file(struct use *use, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    AUTO(buffer_free) struct buffer bytes = {0};
    const char *path = NULL;
    int64_t offset = json_member_integer(use->arguments, "offset", 0);
    int64_t length = json_member_integer(use->arguments, "length", INT64_MAX);
    struct file_range range = {(uint64_t)offset, (uint64_t)length, 0};
    if (offset < 0 || length < 0)
        return fail(error, SANDPOOL_E_INVALID, "'offset' and 'length' are counts of bytes, from 0");
    TRY(read_path(use, "path", &path, error));
    TRY(use_find_session(use, false, error));
    TRY(session_read(&use->caller, path, &range, &channel, error));
    if (range.length > LARGEST_READ)
        return fail(error, SANDPOOL_E_LIMIT,
                    "the file is larger than 4 MiB; read a part of it with 'offset' and 'length'");
    for (const sandpool_event *event = NULL; bytes.size < range.length && !bytes.failed;
         buffer_append(&bytes, event->bytes, event->size))
        TRY(stream_read(channel, INT64_MAX, -1, &event, error));
    if (bytes.failed)
        return fail_memory(error);
    bool is_whole = range.length == range.file_size;
    if (is_whole && use_put_image(use, NULL, bytes.data, bytes.size))
        return 0;
    /* A range may cut a character in two. */
    if (strlen(buffer_text(&bytes)) < bytes.size ||
        (is_whole && u8_check((const uint8_t *)buffer_text(&bytes), bytes.size)))
        return fail(error, SANDPOOL_E_INVALID,
                    "the file is neither UTF-8 text nor a PNG or JPEG image; read it with run_code");
    use_add_text(use, buffer_text(&bytes), bytes.size);
    use_add_note(use, "", bytes.size ? NULL : is_whole ? "[the file is empty]" : "[the file ends before that]", "");
    return 0;
}

static int write_file(struct use *use, sandpool_error **error)
{
    json_object *text = json_member(use->arguments, "text", json_type_string);
    AUTO(buffer_free) struct buffer bytes = {0};
    const char *path = NULL;
    buffer_append(&bytes, text ? json_object_get_string(text) : "", (size_t)json_object_get_string_len(text));
    if (!text && !json_decode_base64(json_member(use->arguments, "base64", json_type_string), &bytes))
        return fail(error, SANDPOOL_E_INVALID, "give the contents as 'text', or as valid 'base64'");
    if (bytes.failed)
        return fail_memory(error);
    TRY(read_path(use, "path", &path, error));
    TRY(use_find_session(use, true, error));
    TRY(session_write(&use->caller, path, 0644, bytes.data, bytes.size, error));
    buffer_printf(&use->text, "Wrote %zu bytes to %s.", bytes.size, path);
    return 0;
}

static void add_listed(void *text, const sandpool_entry *entry)
{
    if (S_ISDIR(entry->mode))
        buffer_printf(text, "%s/\n", entry->path);
    else if (S_ISLNK(entry->mode))
        buffer_printf(text, "%s -> %s\n", entry->path, entry->target);
    else
        buffer_printf(text, "%s (%" PRIu64 " bytes)\n", entry->path, entry->size);
}

static int list_files(struct use *use, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer all = {0};
    const char *path = NULL;
    uint64_t left_out = 0;
    bool is_whole = true;
    TRY(*json_member_text(use->arguments, "path") ? read_path(use, "path", &path, error) : 0);
    TRY(use_find_session(use, false, error));
    TRY(path ? session_list(&use->caller, path, 1, add_listed, &all, &is_whole, error)
             : session_list_files(&use->caller, add_listed, &all, &left_out, error));
    use_add_text(use, buffer_text(&all), all.size);
    use_add_note(use, "", left_out || !is_whole ? "[there are more]" : all.size ? NULL : "[there are no files]", "");
    return 0;
}

static int done(struct use *use, int result)
{
    use_add_note(use, "", result < 0 ? NULL : "Done.", "");
    return result;
}

static int delete_file(struct use *use, sandpool_error **error)
{
    const char *path = NULL;
    bool recursive = json_member_flag(use->arguments, "recursive");
    TRY(read_path(use, "path", &path, error));
    TRY(use_find_session(use, false, error));
    return done(use, session_remove(&use->caller, path, recursive, error));
}

static int move_file(struct use *use, sandpool_error **error)
{
    const char *from = NULL;
    const char *to = NULL;
    TRY(read_path(use, "from", &from, error));
    TRY(read_path(use, "to", &to, error));
    TRY(use_find_session(use, false, error));
    return done(use, session_move(&use->caller, from, to, error));
}

static int make_folder(struct use *use, sandpool_error **error)
{
    const char *path = NULL;
    TRY(read_path(use, "path", &path, error));
    TRY(use_find_session(use, true, error));
    return done(use, session_make_folder(&use->caller, path, error));
}

// clang-format off
const struct tool file_tools[] = {
    {"write_file", write_file, "Writes a file in a session, and makes its folders.",
     SCHEMA("\"session\",\"path\"", SESSION_OR_NEW "," PATH "," TEXT("text", "The contents.") ","
            TEXT("base64", "In place of text, for other data."))},
    {"read_file", read_file, "Reads a text file or an image, of up to 4 MiB, from a session.",
     SCHEMA("\"session\",\"path\"", SESSION "," PATH "," TYPED("offset", "integer", "The first byte to read.") ","
            TYPED("length", "integer", "The most bytes to read."))},
    {"list_files", list_files, "Lists all files in a session's workspace, or with a path, what that folder holds.",
     SCHEMA("\"session\"", SESSION "," PATH)},
    {"delete_file", delete_file, "Deletes a file or a folder in a session.",
     SCHEMA("\"session\",\"path\"", SESSION "," PATH ","
            TYPED("recursive", "boolean", "Needed for a folder that is not empty."))},
    {"move_file", move_file, "Moves or renames a file or a folder in a session.",
     SCHEMA("\"session\",\"from\",\"to\"", SESSION "," TEXT("from", "Its path.") "," TEXT("to", "Its new path."))},
    {"make_folder", make_folder, "Makes a folder in a session, and those above it.",
     SCHEMA("\"session\",\"path\"", SESSION_OR_NEW "," PATH)},
    {0},
};
// clang-format on
