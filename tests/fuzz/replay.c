/* Runs a fuzz target on the files named, and on every start of each, where there is no libFuzzer. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        AUTO(buffer_free) struct buffer seed = {0};
        if (buffer_read_file(&seed, argv[i], 1 << 20) < 0)
            return 1;
        for (size_t size = 0; size <= seed.size; size++)
            LLVMFuzzerTestOneInput((const uint8_t *)buffer_text(&seed), size);
    }
    return argc < 2;
}
