/* The callers on this host that want one name, and their entries on the server.
 *
 * Plain exclusive callers wait here, in order, behind one pooled entry, which passes from one to
 * the next for a short while. Every other caller has an entry of its own. */
#ifndef DLOCK_CORE_QUEUE_H
#define DLOCK_CORE_QUEUE_H

#include "core/engine.h"
#include "core/ticket.h"

struct hold;
struct lock;
struct slot;

/* One name of a hold. */
struct part {
    struct hold *hold;
    struct lock *lock;
    struct slot *slot; /* The entry that it holds, or has to itself. */
    struct list link;  /* While it waits behind the pooled entry. */
};

/* False if memory ran out. */
bool part_init(struct part *part, struct hold *hold, struct span name);

/* It must not be in the queue, though its release may be under way. */
void part_destroy(struct part *part);

const char *part_name(const struct part *part);

/* Of a part that is granted. */
struct lease *part_lease(const struct part *part);
uint64_t part_token(const struct part *part);
const char *part_entry_id(const struct part *part);

/* Whether the part is known to wait for another caller rather than for the server. */
bool part_contended(const struct part *part);

/* Unless they fail, these two are answered later, by the hold_part_* calls. */
int queue_join(struct part *part, dlock_error *error);
int queue_claim(struct part *part, const struct ticket_part *ticket, uint64_t keep_until,
                dlock_error *error);

/* Whether this engine has the entry already; if so, `user` is the part that has it, or NULL. */
bool queue_knows(const struct part *part, const char *entry_id, struct part **user);

/* A claimed entry is never handed on. */
void queue_mark_claimed(struct part *part);

enum leaving {
    LEAVE_UNUSED, /* No caller had the grant, so min_hold does not apply. */
    LEAVE_QUIETLY,
    LEAVE_CONFIRMED
};

/* Takes the part out, whether it waits or holds. True if hold_part_released will follow. */
bool queue_leave(struct part *part, enum leaving how);

/* Frees all that is left of the route's locks, leaving their entries on the server. */
void queue_discard(struct route *route);

/* The back end's answers. */
void queue_on_queued(struct entry *entry);
void queue_on_granted(struct entry *entry);
void queue_on_revoked(struct entry *entry, const char *reason);
void queue_on_closed(struct entry *entry, const dlock_error *outcome);
size_t queue_entry_info(const struct entry *entry, char *info);
void queue_lease_confirmed(struct lease *lease);

#endif
