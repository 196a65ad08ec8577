/* What code sends to the proxy. */
#include "egress/head.h"
#include "../fuzz.h"
#include "egress/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const sandpool_config *config = lasting_config("profiles: {default: {egress: a.org}}");
    AUTO(buffer_free) struct buffer bytes = copy_of(data, size);
    struct endpoint wanted;
    if (head_read(&bytes, &wanted) >= HEAD_CONNECT && egress_allows_host(&config->profiles->egress, &wanted))
        assert(strcmp(wanted.host, "a.org") == 0 && (wanted.port == 80 || wanted.port == 443));
    return 0;
}
