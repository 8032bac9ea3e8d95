/* Making, describing and freeing a hold's record. Its life is in hold.c. */
#ifndef DLOCK_CORE_HOLD_RECORD_H
#define DLOCK_CORE_HOLD_RECORD_H

#include "core/hold.h"

/* Checks the order, and makes a hold that is in no session and no queue. */
int hold_new(struct hold **hold, struct session *session, const struct order *order,
             dlock_error *error);
void hold_free(struct hold *hold);

/* Checks the move against the lifecycle, stops the old state's timer, and keeps the statistics. */
void hold_move(struct hold *hold, enum hold_state state);

/* Sends the client its tokens, deadline and ticket. The hold has a stake. */
void hold_announce(const struct hold *hold);

#endif
