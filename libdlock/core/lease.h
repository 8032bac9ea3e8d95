/* A lease, and its watchdog. A back end has one for each table or session, and puts every entry
 * under one.
 *
 * Invariant: while `deadline` is not 0 it is ahead of the agenda's time, and the server keeps the
 * lease's entries until a margin after it. A lease whose deadline passes is lost for good, because
 * another holder may have acted: the struct starts again, unconfirmed and empty. */
#ifndef DLOCK_CORE_LEASE_H
#define DLOCK_CORE_LEASE_H

#include "core/backend.h"

struct lease {
    struct backend *backend;
    struct list link;    /* In backend->leases. */
    struct list entries; /* By lease_link. */
    uint64_t deadline;   /* 0 until the first confirmation. */
    struct timer renewal, expiry;

    /* For the back end's owner. */
    struct list stakes;
    struct list held_back;
};

/* The first `renew` comes a fifth of a lease later. The back end may renew sooner by itself. */
void lease_init(struct lease *lease, struct backend *backend);

/* It must have no entries. */
void lease_destroy(struct lease *lease);

/* Call it before an entry's first message. Only an entry that is not granted may change its lease.
 */
void lease_adopt(struct lease *lease, struct entry *entry);

/* The server will keep the lease's entries, and grant none of their locks, until a margin after
 * `deadline`: typically that is when the renewal was sent, plus four fifths of a lease. Report any
 * entry that is gone before this. */
void lease_confirm(struct lease *lease, uint64_t deadline);

/* Ends the lease now, as its deadline would: `abandon`, then `forget` and entry_closed for each
 * entry. */
void lease_lose(struct lease *lease, const dlock_error *cause);

static inline bool lease_valid(const struct lease *lease)
{
    return lease->deadline > lease->backend->world->agenda.now;
}

#endif
