/* Limits that the engine and its clients both know. Those of one entry are in backend.h. */
#ifndef DLOCK_CORE_BOUNDS_H
#define DLOCK_CORE_BOUNDS_H

#include "core/agenda.h"

enum { HOLD_NAMES_MAX = 1000, PERMITS_MAX = 1000000 };

#define DURATION_MS_MAX (UINT64_C(3660) * 24 * 3600 * 1000)
#define LEASE_MIN (500 * MILLISECOND)
#define LEASE_MAX (3600 * SECOND)

/* How long a call that waits for no holder waits for an answer. */
#define PATIENCE (3 * SECOND)

#endif
