#include "core/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256, KEPT_CAPACITY = 64 * 1024 };

char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->failed)
        return NULL;
    if (!buffer->bytes || size > buffer->capacity - buffer->size) {
        size_t capacity = buffer->bytes ? buffer->capacity * 2 : FIRST_CAPACITY;
        if (capacity < buffer->size + size)
            capacity = buffer->size + size;
        char *bytes = realloc(buffer->bytes, capacity);
        if (!bytes) {
            buffer->failed = true;
            return NULL;
        }
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = size ? buffer_extend(buffer, size) : NULL;
    if (room)
        memcpy(room, bytes, size);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size > 0 && size > 0)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
    else if (buffer->size == 0 && buffer->capacity > KEPT_CAPACITY && !buffer->failed)
        buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
