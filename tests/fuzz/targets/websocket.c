/* What an API server sends on a pod's attach stream. */
#include "backend/kubernetes/websocket.h"
#include "../fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(websocket_free) struct websocket whole = {0};
    AUTO(websocket_free) struct websocket by_byte = {0};
    AUTO(buffer_free) struct buffer bytes = copy_of(data, size);
    ssize_t kept = websocket_unpack(&whole, bytes.data, size);
    ssize_t seen = 0;
    for (size_t i = 0; i < size; i++) {
        char byte = (char)data[i];
        if (websocket_unpack(&by_byte, &byte, 1) == 1) {
            assert(seen < kept && bytes.data[seen] == byte);
            seen++;
        }
    }
    assert(seen == (kept < 0 ? 0 : kept));
    return 0;
}
