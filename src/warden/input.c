#include "warden/input.h"

#include "base/cleanup.h"
#include "warden/host.h"

#include <sys/mman.h>

static int stored = -1;

int input_receive(void)
{
    input_forget();
    stored = memfd_create("stdin", MFD_CLOEXEC);
    int result = host_receive_body(stored < 0 ? -errno : stored, NULL);
    lseek(stored, 0, SEEK_SET);
    return result;
}

bool input_is_stored(void)
{
    return stored >= 0;
}

int input_take(void)
{
    return TAKE_FD(stored);
}

void input_forget(void)
{
    close_p(&stored);
}
