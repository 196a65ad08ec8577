#include "warden/metadata.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 4 << 20, COST_OF_A_FILE = 64 };

struct note {
    dev_t device;
    ino_t inode;
    char text[];
};

static void *notes;
static size_t used;

static int by_file(const void *left, const void *right)
{
    const struct note *a = left;
    const struct note *b = right;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                : (a->device > b->device) - (a->device < b->device);
}

static struct note *find(const struct stat *file)
{
    struct note **found = tfind(&(struct note){file->st_dev, file->st_ino}, &notes, by_file);
    return found ? *found : NULL;
}

int metadata_set(const struct stat *file, const char *text)
{
    struct note *note = find(file);
    size_t size = strlen(text);
    if (note) {
        used -= COST_OF_A_FILE + strlen(note->text);
        tdelete(note, &notes, by_file);
        free(note);
    }
    if (size == 0)
        return 0;
    if (used + COST_OF_A_FILE + size > MOST_BYTES)
        return -EDQUOT;
    if (!(note = malloc(sizeof *note + size + 1)))
        return -ENOMEM;
    *note = (struct note){file->st_dev, file->st_ino};
    memcpy(note->text, text, size + 1);
    if (!tsearch(note, &notes, by_file)) {
        free(note);
        return -ENOMEM;
    }
    used += COST_OF_A_FILE + size;
    return 0;
}

const char *metadata_of(const struct stat *file)
{
    const struct note *note = find(file);
    return note ? note->text : "";
}

void metadata_forget(void)
{
    tdestroy(notes, free);
    notes = NULL;
    used = 0;
}
