/* All that the core and the back ends know of their surroundings. */
#ifndef DLOCK_CORE_WORLD_H
#define DLOCK_CORE_WORLD_H

#include "core/agenda.h"
#include "core/error.h"

struct world {
    struct agenda agenda;
    /* Unguessable bytes. */
    void (*random)(struct world *world, void *bytes, size_t size);
    dlock_log_fn log; /* May be NULL. */
    void *log_context;
};

/* The line is made printable. */
void world_log(struct world *world, enum dlock_log_level level, const char *format, ...)
    PRINTF_LIKE(3);

/* Fills `out` with `size` - 1 random hexadecimal digits and a terminator. */
void world_random_id(struct world *world, char *out, size_t size);

/* The pause before a retry: up to `first`, doubling with each failure as far as `longest`. */
uint64_t world_backoff(struct world *world, unsigned failures, uint64_t first, uint64_t longest);

#endif
