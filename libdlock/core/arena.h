/* Memory for things that are freed together. */
#ifndef DLOCK_CORE_ARENA_H
#define DLOCK_CORE_ARENA_H

#include <stddef.h>

/* A zeroed arena is empty. `next` and `left` may be set to lend it aligned memory to use first. */
struct arena {
    char *next;
    size_t left;
    size_t used;
    struct arena_block *blocks;
};

/* Zeroed and aligned; NULL if memory has run out. */
void *arena_allocate(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

#endif
