/* The queue's own records: a lock for each name in use here, and a slot for each of its entries. */
#ifndef DLOCK_CORE_SLOT_H
#define DLOCK_CORE_SLOT_H

#include "core/queue.h"

struct lock {
    SPLAY_ENTRY(lock) in_route;
    struct route *route;
    struct list slots;
    struct list waiters; /* Parts behind the pooled slot. */
    struct slot *pooled; /* There is one whenever there are waiters. */
    uint32_t references; /* Parts and slots. */
    uint32_t waiter_count;
    uint32_t granted_slots;
    uint16_t tree; /* Of its route. */
    bool granted_shared;
    char name[];
};

int compare_locks(const struct lock *a, const struct lock *b);
SPLAY_PROTOTYPE(locks, lock, in_route, compare_locks)

enum slot_state {
    SLOT_ASKED,
    SLOT_HELD_BACK, /* Granted by the server, under a lease that is not confirmed yet. */
    SLOT_GRANTED,
    SLOT_RELEASING
};

struct slot {
    struct entry entry;
    struct lock *lock;
    struct part *part; /* NULL while a pooled slot waits, or if nobody awaits its release. */
    struct list link;
    /* In its window's backlog, its lease's held_back, or its route's outdated or overdue. */
    struct list pending;
    struct window *window; /* While its request or release is unanswered. */
    uint64_t granted_at;
    uint8_t state; /* slot_state */
    uint8_t turn;
    uint16_t stalls; /* Of its window, when it was sent. */
    bool contended : 1, claimed : 1, revoked : 1, backlogged : 1, indexed : 1;
    bool known : 1; /* To the back end. */
    uint64_t backend_state[];
};

/* Finds or makes the lock, and takes a reference. NULL if memory ran out. */
struct lock *lock_get(struct route *route, struct span name);
void lock_put(struct lock *lock);

/* A slot with a fresh id, which the back end has not been told of. NULL if memory ran out. */
struct slot *slot_new(struct lock *lock, const struct terms *terms);
void slot_free(struct slot *slot);

/* The lock's slot with this entry id, or NULL. */
struct slot *slot_find(struct lock *lock, const char *id);

/* Keeps the lock's counts in step. */
void slot_move(struct slot *slot, enum slot_state state);

/* What `dlock status` would show of the slot has changed. */
void slot_outdate(struct slot *slot);

#endif
