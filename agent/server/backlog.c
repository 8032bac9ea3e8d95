#include "server/backlog.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_SIZE = 4000,
    CLIENT_MAX = 32 << 20, /* Twice the largest reply. */
    TOTAL_MAX = 256 << 20,
    CLIENT_MAX_PAST_TOTAL = 16 << 10
};

struct chunk {
    struct chunk *next;
    size_t start, end, capacity;
    char bytes[];
};

static atomic_size_t total;

static void fill_last(struct backlog *backlog, const char *bytes, size_t size)
{
    memcpy(backlog->last->bytes + backlog->last->end, bytes, size);
    backlog->last->end += size;
    backlog->size += size;
    total += size;
}

bool backlog_append(struct backlog *backlog, const char *bytes, size_t size)
{
    if (backlog->size + size > (total > TOTAL_MAX ? CLIENT_MAX_PAST_TOTAL : CLIENT_MAX))
        return false;
    if (backlog->last) {
        size_t room = backlog->last->capacity - backlog->last->end;
        fill_last(backlog, bytes, size < room ? size : room);
        if (size <= room)
            return true;
        bytes += room;
        size -= room;
    }
    size_t capacity = size > CHUNK_SIZE ? size : CHUNK_SIZE;
    struct chunk *chunk = malloc(sizeof *chunk + capacity);
    if (!chunk)
        return false;
    *chunk = (struct chunk){.capacity = capacity};
    *(backlog->last ? &backlog->last->next : &backlog->first) = chunk;
    backlog->last = chunk;
    fill_last(backlog, bytes, size);
    return true;
}

nng_iov backlog_front(const struct backlog *backlog)
{
    struct chunk *chunk = backlog->first;
    return (nng_iov){.iov_buf = chunk->bytes + chunk->start, .iov_len = chunk->end - chunk->start};
}

void backlog_consume(struct backlog *backlog, size_t size)
{
    struct chunk *chunk = backlog->first;
    chunk->start += size;
    backlog->size -= size;
    total -= size;
    if (chunk->start < chunk->end)
        return;
    backlog->first = chunk->next;
    if (!backlog->first)
        backlog->last = NULL;
    free(chunk);
}

void backlog_clear(struct backlog *backlog)
{
    while (backlog->first)
        backlog_consume(backlog, backlog_front(backlog).iov_len);
}
