/* The proxy's listener in the sandbox. It only carries connections to the host, which reads and judges them.
 * One that a session's process made goes over the EGRESS channel. Any other is served only while a block runs. */
#pragma once

#include "warden/channels.h"
#include "wire/tunnel.h"

enum { PROXY_POLLS = 1 + TUNNELS };

/* Gives 0 or -errno. Without it, the rest does nothing. */
int proxy_open(void);

extern const struct channel_kind egress_channel;

/* The rest is for a block's connections. */

void proxy_begin_run(void);

/* Fills in what to wait for, and gives how many. proxy_tend takes the same entries afterwards. */
size_t proxy_prepare(struct pollfd polls[PROXY_POLLS]);
void proxy_tend(const struct pollfd polls[PROXY_POLLS]);

void proxy_receive(struct frame frame);

/* Whether something that the code has written has not yet been passed on by the host. */
bool proxy_is_sending(void);

/* Ends every connection, those that wait to be accepted too. The host does the same as a block ends. */
void proxy_hang_up(void);
