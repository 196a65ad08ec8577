#include "warden/output.h"

#include "base/cleanup.h"
#include "warden/abort.h"
#include "warden/discard.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum { KEPT = 128 << 10, MOST_IN_A_TERMINAL = 128 << 10, END_OF_FILE = 4 /* Ctrl-D */ };

struct output {
    struct output *next;
    uint64_t id;
    int input, sources[2]; /* a terminal is the input and the first source */
    bool is_terminal, awaits_reader, is_released;
    struct reader *readers;
    uint64_t written;
    char *ring;         /* KEPT bytes, and as many that say which stream each came from */
    struct buffer exit; /* empty until the process has exited */
    size_t left[2];     /* of each source, after that */
};

struct reader {
    struct channel channel;
    struct reader *next;
    struct output *output;
    uint64_t position; /* may be ahead of what has been written */
    bool wants_output, has_heard_all, closes_stdin;
    struct buffer input;
};

static struct output *outputs;

static int open_terminal(struct output *output, struct streams *streams)
{
    char name[64];
    int own = output->sources[0] = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (own < 0 || unlockpt(own) < 0 || ptsname_r(own, name, sizeof name) != 0 ||
        (output->input = fcntl(own, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (streams->fds[0] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        (streams->fds[1] = fcntl(streams->fds[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (streams->fds[2] = fcntl(streams->fds[0], F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    return 0;
}

int output_open(uint64_t id, unsigned start_flags, struct streams *streams, struct output **output)
{
    struct output *made = *output = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct output){
        outputs, id, -1, {-1, -1}, start_flags & START_TERMINAL, .awaits_reader = start_flags & START_FOLLOWED};
    outputs = made;
    if (made->is_terminal)
        return open_terminal(made, streams);
    int ends[2] = {-1, -1};
    if ((start_flags & START_STDIN) && (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0))
        return -errno;
    made->input = ends[1];
    return streams_open(streams, ends[0], made->sources);
}

static void free_if_unused(struct output *output)
{
    if (!output->is_released || output->readers)
        return;
    free(output->ring);
    buffer_free(&output->exit);
    free(output);
}

void output_release(struct output *output)
{
    if (!output)
        return;
    struct output **link = &outputs;
    while (*link != output)
        link = &(*link)->next;
    *link = output->next;
    close_p(&output->input);
    close_p(&output->sources[0]);
    close_p(&output->sources[1]);
    output->is_released = true;
    free_if_unused(output);
}

void output_resize(struct output *output, uint64_t rows, uint64_t columns)
{
    if (output->is_terminal)
        ioctl(output->input, TIOCSWINSZ, &(struct winsize){.ws_row = (uint16_t)rows, .ws_col = (uint16_t)columns});
}

static size_t room_of(const struct output *output)
{
    uint64_t slowest = output->awaits_reader ? 0 : output->written;
    for (const struct reader *reader = output->readers; reader; reader = reader->next)
        slowest = reader->wants_output ? MIN(slowest, reader->position) : slowest;
    return KEPT - (size_t)(output->written - slowest);
}

/* What the process left behind may go on writing to a pipe, and must neither block nor die of that. */
static void end_source(struct output *output, int stream)
{
    if (!output->is_terminal && output->sources[stream] >= 0)
        discard_pipe(TAKE_FD(output->sources[stream]));
    close_p(&output->sources[stream]);
}

static void read_source(struct output *output, int stream)
{
    size_t at = output->written % KEPT;
    size_t most = MIN(MIN(room_of(output), KEPT - at), output->exit.size ? output->left[stream] : KEPT);
    if (output->sources[stream] < 0 || most == 0)
        return;
    /* Many a process says nothing. */
    struct pollfd source = {output->sources[stream], POLLIN, 0};
    if (!output->ring && !output->is_terminal && poll(&source, 1, 0) >= 0 && !(source.revents & POLLIN)) {
        output->left[stream] = 0;
        if (source.revents)
            close_p(&output->sources[stream]);
        return;
    }
    if (!output->ring && !(output->ring = malloc(2 * KEPT)))
        warden_abort("out of memory");
    ssize_t got = read(output->sources[stream], output->ring + at, most);
    if (got > 0) {
        memset(output->ring + KEPT + at, stream, (size_t)got);
        output->written += (size_t)got;
        output->left[stream] -= output->exit.size ? (size_t)got : 0;
    } else if (got == 0 || errno != EAGAIN) {
        close_p(&output->sources[stream]);
    } else {
        output->left[stream] = 0;
    }
}

bool output_step(struct output *output, struct channel *channel)
{
    /* A terminal holds output that poll does not show yet, so after the exit this reads until there is none. */
    bool has_exited = output->exit.size > 0;
    int first = (int)(output->written / KEPT % 2); /* so that a flood on one stream leaves room for the other */
    for (int i = 0; i < 2; i++) {
        int stream = i ^ first;
        if (channel->is_ready || has_exited)
            read_source(output, stream);
        if (has_exited && output->left[stream] == 0)
            end_source(output, stream);
    }
    bool has_more = output->sources[0] >= 0 || output->sources[1] >= 0;
    if (has_more && has_exited && room_of(output) > 0)
        channel_wait_until(0);
    for (int stream = 0; stream < 2 && !has_exited && room_of(output) > 0; stream++)
        channel_wait_for(channel, output->sources[stream], POLLIN);
    return has_more;
}

void output_end(struct output *output, const struct buffer *exit)
{
    buffer_append(&output->exit, exit->data, exit->size);
    for (int stream = 0; stream < 2; stream++) {
        int waiting = 0;
        ioctl(output->sources[stream], FIONREAD, &waiting);
        output->left[stream] = output->is_terminal ? MOST_IN_A_TERMINAL : (size_t)waiting;
    }
    close_p(&output->input);
}

static void open_reader(struct channel *channel, const struct settings *settings, struct frame *request)
{
    (void)settings;
    struct reader *reader = (struct reader *)channel;
    uint64_t id = frame_number(request);
    struct output *output = outputs;
    while (output && output->id != id)
        output = output->next;
    if (!output) {
        channel_finish(channel, -ESRCH, 0);
        return;
    }
    uint64_t wanted = frame_number(request);
    uint64_t oldest = output->written - MIN(output->written, KEPT);
    reader->position = wanted == POSITION_NOW ? output->written : MAX(wanted, oldest);
    reader->wants_output = frame_number(request);
    reader->output = output;
    reader->next = output->readers;
    output->readers = reader;
    output->awaits_reader &= !reader->wants_output;
}

static void hear_reader(struct channel *channel, struct frame *frame)
{
    struct reader *reader = (struct reader *)channel;
    if (frame_says(frame, CHANNEL_DATA)) {
        buffer_append(&reader->input, frame->bytes, frame->size);
        return;
    }
    reader->has_heard_all = true;
    reader->closes_stdin = frame_number(frame);
}

static void pass_input(struct reader *reader)
{
    struct output *output = reader->output;
    if (reader->closes_stdin && output->is_terminal) {
        buffer_append(&reader->input, &(char){END_OF_FILE}, 1);
        reader->closes_stdin = false;
    }
    int passed = channel_pass_input(&reader->channel, &reader->input, output->input);
    bool is_done = reader->has_heard_all && reader->input.size == 0;
    if (is_done && reader->closes_stdin) {
        close_p(&output->input);
        reader->closes_stdin = false;
    }
    if (!reader->wants_output && (passed < 0 || is_done))
        channel_finish(&reader->channel, passed < 0 ? -EPIPE : 0, 0);
}

static void send_piece(struct reader *reader, struct buffer *room)
{
    const struct output *output = reader->output;
    size_t at = reader->position % KEPT;
    size_t size = MIN(MIN(output->written - reader->position, KEPT - at), FRAME_CHUNK);
    const char *streams = output->ring + KEPT + at;
    const char *other = memchr(streams, !*streams, size);
    size = other ? (size_t)(other - streams) : size;
    size_t start = channel_frame_begin(room, reader->channel.id, CHANNEL_OUTPUT);
    frame_add_number(room, *streams ? 2 : 1);
    frame_add_number(room, reader->position);
    buffer_append(room, output->ring + at, size);
    channel_end_bulk(&reader->channel, start);
    reader->position += size;
}

static void step_reader(struct channel *channel)
{
    struct reader *reader = (struct reader *)channel;
    const struct output *output = reader->output;
    pass_input(reader);
    if (!reader->wants_output)
        return;
    for (struct buffer *room = NULL; reader->position < output->written && (room = channel_room(channel));) {
        if (output->written - reader->position == KEPT)
            channel_wait_until(0); /* the sources have stopped being polled */
        send_piece(reader, room);
    }
    bool has_all = reader->position >= output->written && output->sources[0] < 0 && output->sources[1] < 0;
    if (has_all && (output->exit.size || output->is_released)) {
        buffer_append(&channel->backlog.bytes, output->exit.data, output->exit.size);
        channel_finish(channel, output->exit.size ? 0 : -ESRCH, 0);
    }
}

static void close_reader(struct channel *channel)
{
    struct reader *reader = (struct reader *)channel;
    buffer_free(&reader->input);
    if (!reader->output)
        return;
    struct reader **link = &reader->output->readers;
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    free_if_unused(reader->output);
}

const struct channel_kind attach_channel = {CHANNEL_ATTACH, sizeof(struct reader), open_reader,
                                            hear_reader,    step_reader,           close_reader};
