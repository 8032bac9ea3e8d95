/* layout=table+plain and table+redisson: each lock is both a key and an entry in the table, so it
 * excludes the hosts that have yet to migrate and those that have finished. */
#ifndef DLOCK_BACKENDS_REDIS_PAIR_H
#define DLOCK_BACKENDS_REDIS_PAIR_H

#include "backends/registry.h"

backend_open_fn redis_pair_open;

#endif
