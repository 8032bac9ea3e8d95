/* A stake is the deadline that a client's holds under one lease share, so that a renewal costs one
 * message a client however many locks it holds. A hold under several leases has a stake of its own.
 */
#ifndef DLOCK_CORE_STAKE_H
#define DLOCK_CORE_STAKE_H

#include "core/hold.h"
#include "core/lease.h"

struct stake {
    struct session *session;
    uint64_t id;
    uint64_t told; /* The latest deadline that the client has been given, on our clock. */
    size_t holds;
    struct lease *lease;   /* NULL if it spans several... */
    struct hold *spanning; /* ...for this hold. */
    struct list session_link, lease_link;
};

/* For a hold whose parts are all granted, and which is about to be told `told`. NULL if memory ran
 * out. */
struct stake *stake_join(struct hold *hold);
void stake_leave(struct stake *stake);

/* Tells each client with a stake in the lease of its new deadline. */
void stakes_extend(struct lease *lease);

#endif
