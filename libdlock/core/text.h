/* Users' text: checking it, and making it safe to show. */
#ifndef DLOCK_CORE_TEXT_H
#define DLOCK_CORE_TEXT_H

#include <stddef.h>

#define SPACES " \t\r\n"

/* Borrowed bytes, with no terminator. */
struct span {
    const char *bytes;
    size_t size;
};

/* NULL gives an empty span. */
struct span span_of(const char *text);

/* Whether it is UTF-8 without NUL. */
bool text_valid(struct span text);

/* Copies what fits, with '?' for each NUL or invalid byte, and terminates it. Returns the length.
 */
size_t text_copy_valid(char *out, size_t size, struct span text);

/* See dlock_text_printable. Backslashes are doubled if `exact`, so that no two texts look alike. */
char *text_printable(char *out, size_t size, struct span text, bool exact);

#endif
