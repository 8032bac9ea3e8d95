/* Filling in a dlock_error. Each function takes NULL for it, and returns the code. */
#ifndef DLOCK_CORE_ERROR_H
#define DLOCK_CORE_ERROR_H

#include "dlock.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, format_at + 1)))

/* The message is made printable, so it may quote users' and servers' text, and the old message. */
int error_set(dlock_error *error, int code, const char *format, ...) PRINTF_LIKE(3);
int error_copy(dlock_error *error, const dlock_error *from);
int error_no_memory(dlock_error *error);

/* What a holder is told, whether the engine or its own client finds out first. */
#define MAX_HOLD_REASON "it was held for its max_hold"
int error_lost(dlock_error *error, const char *name, const char *reason);
int error_unconfirmed(dlock_error *error, const char *reason);

#endif
