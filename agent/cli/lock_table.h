/* Locks as a table for people: a row for each holder and waiter. */
#ifndef DLOCK_CLI_LOCK_TABLE_H
#define DLOCK_CLI_LOCK_TABLE_H

#include "dlock.h"

void lock_table_print(const dlock_lock *const *locks, size_t count);

/* The same cells of one party as a phrase on stdout, with no line end. */
void party_print(const dlock_party *holder);

#endif
