/* Locks as JSON. Tokens are strings, since they exceed what a double holds. */
#ifndef DLOCK_CLI_LOCK_JSON_H
#define DLOCK_CLI_LOCK_JSON_H

#include "dlock.h"

/* One object on stdout, in ASCII, with no line end. */
void lock_json_print(const dlock_lock *lock);

#endif
