/* Which thread has which name, for re-entry and to refuse a wait that could only deadlock. Called
 * within a turn. */
#ifndef DLOCK_API_OWNERSHIP_H
#define DLOCK_API_OWNERSHIP_H

#include "api/handle.h"

/* Sets `possession` if this thread's order re-enters one, and to NULL if it must go to the engine.
 */
int ownership_check(struct possession **possession, dlock_client *client, const struct order *order,
                    bool reentrant, dlock_error *error);

/* Notes that this thread has the possession's names. */
int ownership_begin(struct possession *possession, dlock_error *error);
void ownership_end(struct possession *possession);

#endif
