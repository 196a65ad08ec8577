#include "offload/order.h"

#include "base/text.h"

#include <sys/param.h>

/* Parcels go by names, since the numbers of wire/protocol.h may differ between builds. */
static const struct {
    const char *name;
    unsigned flag;
} flags[] = {
    {"source_stays", RUN_SOURCE_STAYS}, {"inspects", RUN_INSPECT}, {"whole_command", RUN_WHOLE_COMMAND},
    {"buffered", RUN_BUFFERED},         {"is_last", RUN_IS_LAST},
};

static const struct {
    const char *name;
    size_t offset;
} limits[] = {
    {"memory", offsetof(struct limits, memory)},
    {"pids", offsetof(struct limits, pids)},
    {"open_files", offsetof(struct limits, open_files)},
    {"cpu_time_ms", offsetof(struct limits, cpu_time)},
    {"address_space", offsetof(struct limits, address_space)},
    {"file_size", offsetof(struct limits, file_size)},
    {"processes", offsetof(struct limits, processes)},
};

static const char *const endings[ENDING_KINDS] = {
    [ENDING_EXITED] = "exited",       [ENDING_SIGNALLED] = "signalled",   [ENDING_TIMED_OUT] = "timed_out",
    [ENDING_NOT_SAVED] = "not_saved", [ENDING_OUT_OF_CPU] = "out_of_cpu", [ENDING_NOT_STARTED] = "not_started",
    [ENDING_NO_FOLDER] = "no_folder",
};

static const char *const stream_names[] = {"stdout", "stderr"};

void order_put(struct parcel_writer *writer, const struct profile *profile, const struct order *order)
{
    struct json_writer *json = writer->json;
    json_put_integer(json, "timeout_ms", order->timeout_ms);
    json_put_integer(json, "cpu_ms", order->cpu_ms);
    json_put_integer(json, "most_output", (int64_t)order->most_output);
    for (size_t i = 0; i < COUNT(flags); i++)
        json_put_bool(json, flags[i].name, order->flags & flags[i].flag);
    for (size_t i = 0; i < COUNT(limits); i++)
        json_put_integer(json, limits[i].name, *(const int64_t *)((const char *)&profile->limits + limits[i].offset));
    json_put_text(json, "path", order->path);
    json_put_text(json, "cwd", order->cwd);
    json_put_texts(json, "command", order->command.items, order->command.count);
    json_put_texts(json, "environment", profile->environment.items, profile->environment.count);
    json_put_texts(json, "variables", order->variables.items, order->variables.count);
    parcel_put_bytes(writer, "source", order->source);
    if (order->has_input)
        parcel_put_bytes(writer, "stdin", order->input);
}

static int64_t figure(json_object *object, const char *name)
{
    int64_t value = json_member_integer(object, name, 0);
    return MIN(MAX(value, 0), WIRE_MOST_USAGE);
}

static bool read_texts(json_object *head, const char *key, struct arena *arena, struct texts *texts)
{
    while (json_object_is_type(json_member_item(head, key, texts->count), json_type_string))
        texts->count++;
    texts->items = arena_alloc(arena, texts->count * sizeof *texts->items);
    for (size_t i = 0; texts->items && i < texts->count; i++)
        texts->items[i] = json_object_get_string(json_member_item(head, key, i));
    return texts->items;
}

bool order_read(const struct parcel *parcel, struct arena *arena, struct order *order, struct profile *profile)
{
    json_object *head = parcel->head;
    *order = (struct order){figure(head, "timeout_ms"),
                            figure(head, "cpu_ms"),
                            .most_output = (size_t)figure(head, "most_output"),
                            .path = json_member_text(head, "path"),
                            .cwd = json_member_text(head, "cwd"),
                            .source = parcel_bytes(parcel, head, "source"),
                            .input = parcel_bytes(parcel, head, "stdin"),
                            .has_input = json_member(head, "stdin", json_type_array)};
    for (size_t i = 0; i < COUNT(flags); i++)
        order->flags |= json_member_flag(head, flags[i].name) ? flags[i].flag : 0U;
    for (size_t i = 0; i < COUNT(limits); i++)
        *(int64_t *)((char *)&profile->limits + limits[i].offset) = figure(head, limits[i].name);
    return (order->source.bytes = arena_sized_text(arena, order->source.bytes, order->source.size)) &&
           read_texts(head, "command", arena, &order->command) &&
           read_texts(head, "variables", arena, &order->variables) &&
           read_texts(head, "environment", arena, &profile->environment);
}

void block_report_keep(struct kept_stream *stream, struct span bytes, size_t most)
{
    size_t for_head = stream->tail.size || stream->omitted ? 0 : MIN(bytes.size, most / 2 - stream->head.size);
    buffer_append(&stream->head, bytes.bytes, for_head);
    buffer_append(&stream->tail, bytes.bytes + for_head, bytes.size - for_head);
    size_t room = most - most / 2;
    size_t excess = stream->tail.size > room ? stream->tail.size - room : 0;
    buffer_drop_front(&stream->tail, excess);
    stream->omitted += excess;
}

void block_report_put(struct parcel_writer *writer, const struct block_report *report)
{
    struct json_writer *json = writer->json;
    json_put_text(json, "ending", endings[report->ending]);
    json_put_integer(json, "value", report->value);
    json_put_integer(json, "cpu_us", report->cpu_us);
    json_put_integer(json, "peak_bytes", report->peak_bytes);
    json_put_integer(json, "wall_us", report->wall_us);
    for (size_t i = 0; i < COUNT(stream_names); i++) {
        json_open(json, stream_names[i], '{');
        parcel_put_bytes(writer, "head", span_of(&report->streams[i].head));
        json_put_integer(json, "omitted", (int64_t)report->streams[i].omitted);
        parcel_put_bytes(writer, "tail", span_of(&report->streams[i].tail));
        json_close(json, '}');
    }
}

bool block_report_read(const struct parcel *parcel, size_t most_output, struct block_report *report)
{
    json_object *head = parcel->head;
    report->ending = 0;
    while (report->ending < ENDING_KINDS &&
           !(endings[report->ending] && text_equal(endings[report->ending], json_member_text(head, "ending"))))
        report->ending++;
    report->value = (int)(figure(head, "value") & (report->ending == ENDING_SIGNALLED ? 0x7F : 0xFF));
    report->cpu_us = figure(head, "cpu_us");
    report->peak_bytes = figure(head, "peak_bytes");
    report->wall_us = figure(head, "wall_us");
    report->interpreter = (uint64_t)figure(head, "interpreter");
    for (size_t i = 0; i < COUNT(stream_names); i++) {
        json_object *stream = json_member(head, stream_names[i], json_type_object);
        block_report_keep(&report->streams[i], parcel_bytes(parcel, stream, "head"), most_output);
        report->streams[i].omitted += (uint64_t)figure(stream, "omitted");
        block_report_keep(&report->streams[i], parcel_bytes(parcel, stream, "tail"), most_output);
    }
    return report->ending < ENDING_KINDS;
}

void block_report_free(struct block_report *report)
{
    for (size_t i = 0; i < COUNT(report->streams); i++) {
        buffer_free(&report->streams[i].head);
        buffer_free(&report->streams[i].tail);
    }
    buffer_free(&report->display);
}
