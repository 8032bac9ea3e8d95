/* A growing run of bytes. Running out of memory is sticky, so one check follows many appends. */
#ifndef DLOCK_CORE_BUFFER_H
#define DLOCK_CORE_BUFFER_H

#include <stddef.h>

/* A zeroed buffer is empty. */
struct buffer {
    char *bytes;
    size_t size, capacity;
    bool failed;
};

/* Adds `size` bytes for the caller to fill. NULL if memory has run out. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);

/* Drops bytes from the front. A large buffer that becomes empty gives its memory back. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);

#endif
