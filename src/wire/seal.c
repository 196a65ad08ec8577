#include "wire/seal.h"

#include <sodium/crypto_stream_chacha20.h>
#include <string.h>
#include <sys/param.h>

enum { BLOCK = 64 };

static void apply_from_block(struct seal *seal, uint8_t *bytes, size_t size)
{
    static const uint8_t nonce[crypto_stream_chacha20_NONCEBYTES];
    crypto_stream_chacha20_xor_ic(bytes, bytes, size, nonce, seal->position / BLOCK, seal->key);
}

void seal_apply(struct seal *seal, char *bytes, size_t size)
{
    if (size == 0)
        return;
    uint8_t block[BLOCK] = {0};
    size_t offset = seal->position % BLOCK;
    size_t head = MIN(size, BLOCK - offset);
    memcpy(block + offset, bytes, head);
    apply_from_block(seal, block, offset + head);
    memcpy(bytes, block + offset, head);
    seal->position += head;
    apply_from_block(seal, (uint8_t *)bytes + head, size - head);
    seal->position += size - head;
}
