#include "base/blanks.h"

#include <string.h>
#include <unictype.h>
#include <uniname.h>

enum { BRAILLE_BLANK = 0x2800, FIRST_TAG = 0xE0000 };

/* Variation selectors and tags are invisible too, but they belong to the emoji before them. */
bool is_false_blank(uint32_t character)
{
    return character >= 0x80 && character < FIRST_TAG && !uc_is_property_variation_selector(character) &&
           (uc_is_property_white_space(character) || uc_is_property_default_ignorable_code_point(character) ||
            character == BRAILLE_BLANK);
}

void false_blank_describe(uint32_t character, struct buffer *text)
{
    char room[UNINAME_MAX];
    char *name = unicode_character_name(character, room);
    for (char *letter = name; letter && *letter; letter++)
        *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
    buffer_printf(text, "%s %s (U+%04X)", !name || strchr("aeio", *name) ? "an" : "a",
                  name ? name : "invisible character", character);
}
