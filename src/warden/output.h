/* The streams of a session's process, and the channel that attaches to them. The end of its output is kept for readers
 * that come later. While readers are attached it is read no faster than the slowest takes it, and so none misses any.
 */
#pragma once

#include "warden/channels.h"
#include "warden/launch.h"

struct output;

/* Opens pipes or a terminal, and gives the process's ends. It can be attached to under `id` until it is
 * released, which must follow a failure too. Gives 0 or -errno. */
int output_open(uint64_t id, unsigned start_flags, struct streams *streams, struct output **output);
void output_release(struct output *output);

void output_resize(struct output *output, uint64_t rows, uint64_t columns);

/* For each step of the channel that started the process. Gives false once there is no more to read. */
bool output_step(struct output *output, struct channel *channel);

/* Only what has been written by now still counts. Readers get this EXIT frame after that. */
void output_end(struct output *output, const struct buffer *exit);

extern const struct channel_kind attach_channel;
