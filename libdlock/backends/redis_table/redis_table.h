/* The default Redis back end: all locks in one hash, or in a few across a Cluster. */
#ifndef DLOCK_BACKENDS_REDIS_TABLE_H
#define DLOCK_BACKENDS_REDIS_TABLE_H

#include "backends/registry.h"

/* It pays no heed to the address's layout. */
backend_open_fn redis_table_open;

#endif
