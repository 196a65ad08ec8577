/* Files carried inside the binary. */
#pragma once

/* Defines `name`, the file's bytes with a NUL after them, and `name_end`, which points at that NUL.
 * The Makefile must list the file as a prerequisite of the object. */
#define EMBED(name, path) \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.byte 0\n.popsection"); \
    __attribute__((visibility("hidden"))) extern const char name[], name##_end[]
