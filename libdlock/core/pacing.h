/* Sends slots' requests and releases to the back end, a window of them at a time for each caller.
 * So one client's flood waits here, where it delays only itself, and not in front of everyone
 * else's work on the way to the server. */
#ifndef DLOCK_CORE_PACING_H
#define DLOCK_CORE_PACING_H

#include "core/caller.h"
#include "core/slot.h"

/* A wide window suits a distant server, but all of it is ahead of another client's next request. So
 * a client that shares the engine has the narrow one while more than PACING_FLOOD are unanswered.
 */
enum { PACING_WINDOW = 256, PACING_NARROW_WINDOW = 64, PACING_FLOOD = 4096 };

/* Sends the slot's request or, if it is releasing, its release. One caller's go in order. */
void pacing_send(struct slot *slot, const struct caller *caller);

/* The back end has answered the slot, or it is going. */
void pacing_finish(struct slot *slot);

#endif
