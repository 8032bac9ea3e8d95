/* The default Redis back end: all locks in one hash, or in a few across a Cluster. */
#ifndef DLOCK_BACKENDS_REDIS_TABLE_H
#define DLOCK_BACKENDS_REDIS_TABLE_H

#include "backends/registry.h"

/* It pays no heed to the address's layout. */
backend_open_fn redis_table_open;

/* Makes the grants of `name` that are requested from now on rise above `number`. */
void redis_table_raise(struct backend *backend, const char *name, uint64_t number);

#endif
