#include "core/text.h"

#include "dlock_private.h"

#include <stdio.h>
#include <string.h>

struct span span_of(const char *text)
{
    return text ? (struct span){text, strlen(text)} : (struct span){"", 0};
}

/* The length of the character at `at`; 0 if it is NUL or not UTF-8. */
static size_t decode(struct span text, size_t at, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 1, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.bytes + at;
    unsigned lead = bytes[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (length == 0 || lead > 0xf4 || length > text.size - at)
        return 0;
    uint32_t value = length == 1 ? lead : lead & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    *character = value;
    return value < smallest[length] || value > 0x10ffff || surrogate ? 0 : length;
}

bool text_valid(struct span text)
{
    uint32_t character;
    for (size_t at = 0, length; at < text.size; at += length) {
        length = decode(text, at, &character);
        if (length == 0)
            return false;
    }
    return true;
}

size_t text_copy_valid(char *out, size_t size, struct span text)
{
    size_t at = 0;
    while (at < text.size) {
        uint32_t character;
        size_t length = decode(text, at, &character);
        size_t width = length ? length : 1;
        if (at + width >= size)
            break;
        memcpy(out + at, length ? text.bytes + at : "?", width);
        at += width;
    }
    out[at] = '\0';
    return at;
}

/* Controls, line separators, invisible spaces, and the marks that reorder text. */
static bool misleads(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200b || c == 0x200e ||
           c == 0x200f || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) ||
           c == 0xfeff;
}

char *text_printable(char *out, size_t size, struct span text, bool exact)
{
    size_t used = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t c = 0;
        size_t length = decode(text, at, &c);
        char piece[12];
        int width;
        if (length == 0 || (length == 1 && misleads(c) && c != '\n' && c != '\t'))
            width = snprintf(piece, sizeof piece, "\\x%02x", (unsigned char)text.bytes[at]);
        else if (c == '\n' || c == '\t' || (c == '\\' && exact))
            width = snprintf(piece, sizeof piece, "\\%c", c == '\n' ? 'n' : c == '\t' ? 't' : '\\');
        else if (misleads(c))
            width = snprintf(piece, sizeof piece, "\\u%04x", c);
        else
            memcpy(piece, text.bytes + at, (size_t)(width = (int)length));
        if (used + (size_t)width >= size)
            break;
        memcpy(out + used, piece, (size_t)width);
        used += (size_t)width;
        at += length ? length : 1;
    }
    out[used] = '\0';
    return out;
}

char *dlock_text_printable(char *out, size_t size, const char *text)
{
    return text_printable(out, size, span_of(text), true);
}
