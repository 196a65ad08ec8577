#include "policy/shell_commands.h"

#include <string.h>

enum { FORKS = 1, HAS_INPUT = 2, HAS_FUNCTION = 4 };
enum { MORE = 0x80 };

/* Seven bits to a byte. */
static void put_number(struct buffer *packed, size_t number)
{
    for (; number >= MORE; number /= MORE)
        buffer_append(packed, &(uint8_t){(uint8_t)(number % MORE + MORE)}, 1);
    buffer_append(packed, &(uint8_t){(uint8_t)number}, 1);
}

static size_t take_number(struct shell_reader *reader)
{
    size_t byte = (uint8_t)reader->packed->data[reader->at++];
    return byte < MORE ? byte : byte - MORE + MORE * take_number(reader);
}

void shell_commands_add(struct buffer *packed, const struct shell_command *command,
                        const struct buffer parts[SHELL_PARTS])
{
    put_number(packed, (command->forks ? FORKS : 0U) | (command->input ? HAS_INPUT : 0U) |
                           (command->function ? HAS_FUNCTION : 0U));
    put_number(packed, command->line);
    put_number(packed, command->shell);
    put_number(packed, command->first_upstream);
    put_number(packed, command->first_inner);
    buffer_append(packed, (const void *)&command->input, command->input ? sizeof(void *) : 0);
    buffer_append(packed, (const void *)&command->function, command->function ? sizeof(void *) : 0);
    for (size_t i = 0; i < SHELL_PARTS; i++) {
        put_number(packed, parts[i].size);
        buffer_append(packed, buffer_text(&parts[i]), parts[i].size);
        packed->failed |= parts[i].failed;
    }
}

static void take_pointer(struct shell_reader *reader, void *pointer)
{
    memcpy(pointer, reader->packed->data + reader->at, sizeof(void *));
    reader->at += sizeof(void *);
}

/* Gives how many texts it added to the reader's lists. */
static size_t take_texts(struct shell_reader *reader)
{
    size_t size = take_number(reader);
    size_t count = 0;
    for (size_t end = reader->at + size; reader->at < end; count++) {
        const char *text = reader->packed->data + reader->at;
        buffer_append(&reader->lists, (const void *)&text, sizeof text);
        reader->at += strlen(text) + 1;
    }
    return count;
}

bool shell_reader_next(struct shell_reader *reader)
{
    if (reader->at == reader->packed->size || reader->packed->failed)
        return false;
    struct shell_command *command = &reader->command;
    size_t flags = take_number(reader);
    *command = (struct shell_command){.forks = flags & FORKS, .line = take_number(reader)};
    command->shell = take_number(reader);
    command->first_upstream = take_number(reader);
    command->first_inner = take_number(reader);
    if (flags & HAS_INPUT)
        take_pointer(reader, (void *)&command->input);
    if (flags & HAS_FUNCTION)
        take_pointer(reader, (void *)&command->function);
    buffer_truncate(&reader->lists, 0);
    command->words.count = take_texts(reader);
    command->assignments.count = take_texts(reader);
    command->outputs.count = take_texts(reader);
    if (reader->lists.failed)
        return false;
    command->words.items = BUFFER_ITEMS(&reader->lists, const char *);
    command->assignments.items = command->words.items + command->words.count;
    command->outputs.items = command->assignments.items + command->assignments.count;
    return true;
}

void shell_reader_free(struct shell_reader *reader)
{
    buffer_free(&reader->lists);
}
