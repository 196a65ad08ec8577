#include "offload/answers.h"

#include "base/files.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"

#include <sys/eventfd.h>

/* Of files on their way in and out together, which a provider takes and gives only whole. */
enum { MOST_HELD = 256 << 20 };

struct finding {
    struct file_answer answer;
    struct lane *lane;
    enum channel_word word;
    uint64_t files_left, bytes_left;
};

static void put_done(struct lane *lane, int failure)
{
    struct buffer *out = &lane->backlog.bytes;
    size_t start = frame_begin(out, FRAME_DONE);
    frame_add_number(out, (uint64_t)failure);
    frame_add_text(out, "");
    frame_end(out, start);
}

static bool add_texts(struct frame *frame, struct arena *arena, struct texts *texts)
{
    size_t count = frame_number(frame);
    if (!(texts->items = arena_extend(arena, texts->items, texts->count, count, sizeof *texts->items)))
        return false;
    while (count-- > 0)
        texts->items[texts->count++] = frame_text(frame);
    return true;
}

/* The texts point into the frame. */
static bool read_order(struct frame frame, struct arena *arena, struct order *order)
{
    order->timeout_ms = (int64_t)frame_number(&frame);
    order->path = frame_text(&frame);
    order->flags = (unsigned)frame_number(&frame);
    frame_number(&frame);
    bool is_whole = add_texts(&frame, arena, &order->command);
    order->cwd = frame_text(&frame);
    for (int list = 0; list < 2; list++)
        is_whole = is_whole && add_texts(&frame, arena, &order->variables);
    order->cell = (enum wire_cell)frame_number(&frame);
    order->has_own_context = frame_number(&frame) != 0;
    frame_number(&frame);
    frame_text(&frame);
    order->cpu_ms = (int64_t)frame_number(&frame);
    order->own_ms = (int64_t)frame_number(&frame);
    order->output_limit = (int64_t)frame_number(&frame);
    /* Nothing of ours competes with it there, so the clock measures its own time. */
    order->timeout_ms = order->own_ms ? order->own_ms : order->timeout_ms;
    return is_whole;
}

static void put_report(struct lane *lane, const struct block_report *report)
{
    for (uint64_t i = 0; i < COUNT(report->streams); i++) {
        const struct kept_stream *stream = &report->streams[i];
        enum frame_type type = i ? FRAME_STDERR : FRAME_STDOUT;
        size_t cut = 0;
        while (stream->omitted && cut < stream->tail.size && text_is_continuation(stream->tail.data[cut]))
            cut++;
        lane_put_bytes(lane, type, stream->head.data, stream->head.size);
        if (stream->omitted)
            lane_put_numbers(lane, FRAME_SKIPPED, (uint64_t[]){i + 1, stream->omitted + cut}, 2);
        lane_put_bytes(lane, type, buffer_text(&stream->tail) + cut, stream->tail.size - cut);
        lane->backlog.bytes.failed |= stream->head.failed || stream->tail.failed;
    }
    lane_put_bytes(lane, FRAME_DISPLAY, report->display.data, report->display.size);
    const uint64_t ended[] = {
        report->ending,      (uint64_t)report->value,  0, (uint64_t)report->cpu_us, (uint64_t)report->peak_bytes / 1024,
        report->interpreter, (uint64_t)report->wall_us};
    lane_put_numbers(lane, FRAME_ENDED, ended, COUNT(ended));
}

static int hold_to_own_limits(const struct provider *provider, const struct order *order, struct block_report *report,
                              sandpool_error **error)
{
    uint64_t written = 0;
    for (size_t i = 0; i < COUNT(report->streams); i++)
        written += report->streams[i].head.size + report->streams[i].omitted + report->streams[i].tail.size;
    if (order->own_ms && report->ending == ENDING_TIMED_OUT)
        report->ending = ENDING_OUT_OF_TIME;
    if (order->output_limit && written > (uint64_t)order->output_limit)
        report->ending = ENDING_OUTPUT_FULL;
    else if (order->output_limit && (report->streams[0].omitted || report->streams[1].omitted))
        return fail_named(error, SANDPOOL_E_SANDBOX, "provider_limit",
                          "a test wrote more than %s hands back, so it cannot be judged; grade it in a profile that "
                          "runs here",
                          provider->title);
    return 0;
}

static int run(struct answerer *answerer, struct frame request, struct span source, sandpool_error **error)
{
    struct provider *provider = answerer->provider;
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer input = answerer->input;
    AUTO(block_report_free) struct block_report report = {0};
    struct order order = {.source = source, .input = span_of(&input), .has_input = answerer->has_input};
    answerer->input = (struct buffer){0};
    answerer->has_input = false;
    if (!read_order(request, &arena, &order))
        return fail_memory(error);
    order.most_output = (size_t)(order.flags & RUN_INSPECT ? WIRE_MOST_DISPLAYED
                                 : order.output_limit      ? order.output_limit
                                                           : provider->profile->limits.output);
    TRY(provider_check_timeout(provider, &order, error));
    /* No test's traces can be ruled out there, so each gets a sandbox of its own. */
    report.ending = ENDING_CHANGED;
    int result =
        order.flags & RUN_IF_UNCHANGED ? 0 : provider->ops->run(provider, &order, answerer->cancel_fd, &report, error);
    answerer->busy_until = provider->busy_until;
    if (result == SANDPOOL_E_CANCELLED)
        report.ending = ENDING_CANCELLED;
    else
        TRY(result);
    TRY(hold_to_own_limits(provider, &order, &report, error));
    put_report(&answerer->lanes.first, &report);
    return 0;
}

static void put_collected(struct finding *finding, const struct provider_file *file)
{
    struct buffer *out = &finding->lane->backlog.bytes;
    size_t start = frame_begin(out, FRAME_FILE);
    frame_add_text(out, file->path);
    frame_add_number(out, file->bytes.size);
    frame_end(out, start);
    lane_put_bytes(finding->lane, FRAME_DATA, file->bytes.bytes, file->bytes.size);
    frame_write(out, FRAME_END, NULL, 0);
}

static void put_entry(struct lane *lane, const struct provider_file *file)
{
    const uint64_t numbers[] = {file->mode, file->size, file->modified_ns / 1000000000, file->modified_ns % 1000000000,
                                file->uid,  file->gid};
    struct buffer *out = &lane->backlog.bytes;
    size_t start = word_begin(out, CHANNEL_ENTRY);
    frame_add_text(out, file->path);
    frame_add_numbers(out, numbers, COUNT(numbers));
    frame_add_text(out, file->target);
    frame_add_text(out, "");
    frame_end(out, start);
    lane_put_bytes(lane, (enum frame_type)CHANNEL_DATA, file->bytes.bytes, file->bytes.size);
}

/* Many entries could point at the same bytes, so what was asked for is all that is passed on. */
static void pass_file_on(struct file_answer *answer, const struct provider_file *file)
{
    struct finding *finding = (struct finding *)answer;
    bool is_listed = finding->word == ERRAND_COLLECT || finding->word == CHANNEL_LIST;
    if (finding->files_left == 0 || file->bytes.size > finding->bytes_left || strlen(file->target) >= PATH_MAX ||
        (is_listed ? !path_stays_inside(file->path) : *file->path)) {
        answer->left_out++;
        return;
    }
    finding->files_left--;
    finding->bytes_left -= file->bytes.size;
    if (finding->word == ERRAND_COLLECT)
        put_collected(finding, file);
    else
        put_entry(finding->lane, file);
}

static int ask_about_files(struct answerer *answerer, struct lane *lane, struct frame request, struct span body,
                           sandpool_error **error)
{
    struct file_errand errand = {(enum channel_word)request.type, "", "", .bytes = body};
    bool collects = errand.word == ERRAND_COLLECT;
    errand.path = collects ? "" : frame_text(&request);
    errand.other = errand.word == CHANNEL_MAKE_LINK || errand.word == CHANNEL_MOVE ? frame_text(&request) : "";
    for (size_t i = 0; i < COUNT(errand.numbers); i++)
        errand.numbers[i] = frame_number(&request);
    if (errand.word == CHANNEL_WRITE && *frame_text(&request))
        return provider_fail_unsupported(answerer->provider, "files' metadata", error);
    struct finding finding = {{.found = pass_file_on},
                              lane,
                              errand.word,
                              collects ? errand.numbers[0]
                              : errand.word == CHANNEL_LIST
                                  ? errand.numbers[1]
                                  : errand.word == CHANNEL_STAT || errand.word == CHANNEL_READ,
                              collects || errand.word == CHANNEL_READ ? errand.numbers[1] : 0};
    struct provider *provider = answerer->provider;
    answerer->is_over = collects && provider->is_lost;
    int failure =
        answerer->is_over ? 0 : provider->ops->ask(provider, &errand, answerer->stop_fd, &finding.answer, error);
    TRY(failure);
    uint64_t left_out = finding.answer.left_out & INT32_MAX;
    if (collects)
        lane_put_numbers(lane, FRAME_COLLECTED, &left_out, 1);
    else
        lane_put_numbers(lane, (enum frame_type)CHANNEL_FINISHED, (uint64_t[]){(uint64_t)failure, left_out}, 2);
    return 0;
}

static int answer(struct answerer *answerer, struct lane *lane, struct frame request, sandpool_error **error)
{
    const struct provider *provider = answerer->provider;
    if (request.type != FRAME_COLLECT && provider->is_lost)
        return provider_fail_midway(provider, "the session there has ended", error);
    switch ((int)request.type) {
    case FRAME_STDIN:
        buffer_free(&answerer->input);
        answerer->input = lane->body;
        answerer->has_input = true;
        lane->body = (struct buffer){0};
        put_done(lane, 0);
        return 0;
    case FRAME_RUN:
        return run(answerer, request, span_of(&lane->body), error);
    case FRAME_SCRUB: /* so the host takes a new sandbox */
        put_done(lane, ENOTSUP);
        return 0;
    case FRAME_SAVE: /* with everything left out, so a program is built again for each test */
        frame_write(&lane->backlog.bytes, FRAME_END, NULL, 0);
        lane_put_numbers(lane, FRAME_SURVEYED, (uint64_t[]){0, 1, 0}, 3);
        return 0;
    case CHANNEL_READ:
    case CHANNEL_STAT:
    case CHANNEL_LIST:
    case CHANNEL_WRITE:
    case CHANNEL_MAKE_FOLDER:
    case CHANNEL_MAKE_LINK:
    case CHANNEL_MOVE:
    case CHANNEL_REMOVE:
    case FRAME_COLLECT:
        return ask_about_files(answerer, lane, request, span_of(&lane->body), error);
    case CHANNEL_START:
    case CHANNEL_ATTACH:
        return provider_fail_unsupported(provider, "processes", error);
    case CHANNEL_CONNECT:
        return provider_fail_unsupported(provider, "ports", error);
    case CHANNEL_WATCH:
        return provider_fail_unsupported(provider, "watches", error);
    case CHANNEL_USAGE:
        return provider_fail_unsupported(provider, "figures of usage", error);
    default:
        return provider_fail_unsupported(provider, "restarts, pauses and checkpoints", error);
    }
}

static int check_room(const struct answerer *answerer, const struct lane *lane, sandpool_error **error)
{
    const struct provider *provider = answerer->provider;
    if (lane->request.failed || lane->body.failed)
        return fail_memory(error);
    if (lane->number && lane->body.size > provider->most_upload)
        return provider_fail_limit(error, "a file is larger than the %s that %s takes; send less",
                                   provider->most_upload_text, provider->title);
    if (lane->number && lanes_size(&answerer->lanes) > MOST_HELD)
        return fail(error, SANDPOOL_E_BUSY, "the session has %s of files on their way; let those finish first",
                    show_size(MOST_HELD).text);
    return 0;
}

static bool has_body(const struct frame *request)
{
    return request->type == FRAME_STDIN || request->type == FRAME_RUN || request->type == FRAME_RESTORE ||
           frame_says(request, CHANNEL_WRITE);
}

/* Takes a request, or the next piece of its body. Gives 1 while more is to come. */
static int take(struct answerer *answerer, struct lane *lane, struct frame frame, sandpool_error **error)
{
    bool is_data = frame.type == FRAME_DATA || frame_says(&frame, CHANNEL_DATA);
    bool is_end = frame.type == FRAME_END || frame_says(&frame, CHANNEL_END);
    if (is_data)
        buffer_append(&lane->body, frame.bytes, frame.size);
    else if (!is_end)
        frame_write(&lane->request, frame.type, frame.bytes, frame.size);
    TRY(check_room(answerer, lane, error));
    if (is_data || has_body(&frame))
        return 1;
    return inbox_take(&(struct inbox){.bytes = lane->request}, &frame) > 0 ? answer(answerer, lane, frame, error) : 0;
}

static void hear_on(struct answerer *answerer, struct lane *lane, struct frame frame)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = take(answerer, lane, frame, &cause);
    if (result < 0)
        lane_refuse(lane, cause);
    answerer->is_over |= result == SANDPOOL_E_SANDBOX;
    if (result <= 0) {
        buffer_free(&lane->request);
        buffer_free(&lane->body);
    }
}

/* Its block has ended by now. */
static void forget_cancel(struct answerer *answerer)
{
    HOLD(&answerer->cancelling);
    eventfd_read(answerer->cancel_fd, &(eventfd_t){0});
}

void answerer_hear(struct answerer *answerer, struct frame frame)
{
    struct lanes *lanes = &answerer->lanes;
    uint64_t number = frame.type == FRAME_CHANNEL ? channel_frame_open(&frame) : 0;
    struct lane *lane = lanes_find(lanes, number);
    bool is_request = !lane && (int)frame.type < CHANNEL_CREDIT;
    if (is_request && !(lane = lanes_add(lanes, number)))
        lanes->leaving.failed = true;
    if (!lane)
        return;
    if (frame_says(&frame, CHANNEL_CREDIT))
        lane->credit += (int64_t)frame_number(&frame);
    else if (frame_says(&frame, CHANNEL_CLOSE))
        lanes_remove(lanes, lane);
    else if (frame.type == FRAME_CANCEL)
        forget_cancel(answerer);
    else if (!answerer->is_over && (number == 0 || is_request || lane->request.size > 0))
        hear_on(answerer, lane, frame);
}
