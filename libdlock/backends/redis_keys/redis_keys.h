/* A Redis key for each lock, as other clients keep them: on one primary, or by Redlock. */
#ifndef DLOCK_BACKENDS_REDIS_KEYS_H
#define DLOCK_BACKENDS_REDIS_KEYS_H

#include "backends/registry.h"

/* With layout=table+plain or table+redisson it opens as half of a pair. A half grants with the
 * lowest number that would be above the keys' earlier grants, and records none of its own. */
backend_open_fn redis_keys_open;

/* Records the number of a half's granted entry, so that later grants of the key are above it.
 * Answered by entry_granted once more, or by entry_closed. */
void redis_keys_stamp(struct entry *entry, uint64_t number);

#endif
