#include "core/queue.h"

#include "core/hold.h"
#include "core/lease.h"
#include "core/pacing.h"

#include <string.h>

/* Hand-off is bounded in time and in turns, so that other hosts get the lock too. */
#define HANDOFF_WINDOW (10 * MILLISECOND)
enum { LAST_TURN = (1 << TURN_BITS) - 1 };

static struct slot *slot_of(const struct entry *entry)
{
    return container_of(entry, struct slot, entry);
}

bool part_init(struct part *part, struct hold *hold, struct span name)
{
    *part = (struct part){.hold = hold, .lock = lock_get(hold->route, name)};
    return part->lock != NULL;
}

void part_destroy(struct part *part)
{
    if (part->slot)
        part->slot->part = NULL;
    lock_put(part->lock);
}

const char *part_name(const struct part *part)
{
    return part->lock->name;
}

struct lease *part_lease(const struct part *part)
{
    return part->slot->entry.lease;
}

uint64_t part_token(const struct part *part)
{
    return part->slot->entry.number << TURN_BITS | part->slot->turn;
}

const char *part_entry_id(const struct part *part)
{
    return part->slot->entry.id;
}

static bool conflicts_on_this_host(const struct part *part)
{
    const struct lock *lock = part->lock;
    return lock->granted_slots > 0 && !(part->hold->terms.shared && lock->granted_shared);
}

bool part_contended(const struct part *part)
{
    const struct slot *slot = part->slot ? part->slot : part->lock->pooled;
    return conflicts_on_this_host(part) || (slot->state == SLOT_ASKED && slot->contended);
}

static void pair(struct slot *slot, struct part *part)
{
    slot->part = part;
    part->slot = slot;
}

static struct part *unpair(struct slot *slot)
{
    struct part *part = slot->part;
    if (part)
        part->slot = NULL;
    slot->part = NULL;
    return part;
}

static struct part *next_waiter(struct lock *lock)
{
    lock->waiter_count--;
    return container_of(list_pop(&lock->waiters), struct part, link);
}

static struct part *first_waiter(const struct lock *lock)
{
    return container_of(lock->waiters.next, struct part, link);
}

/* A slot whose request never left is simply freed, and then this returns false. */
static bool send_release(struct slot *slot, const struct part *sender)
{
    if (!slot->known) {
        unpair(slot);
        slot_free(slot);
        return false;
    }
    slot_move(slot, SLOT_RELEASING);
    pacing_send(slot, sender->hold->caller);
    return true;
}

/* The caller keeps a reference to the lock. */
static void fail_waiters(struct lock *lock, const dlock_error *failure)
{
    while (!lock->pooled && lock->waiter_count > 0)
        hold_part_failed(next_waiter(lock), failure);
}

/* Gives waiters that have no entry a new one, at the back of the server's queue. */
static void ask_for_waiters(struct lock *lock, bool contended)
{
    if (lock->pooled || lock->waiter_count == 0)
        return;
    lock->pooled = slot_new(lock, &(struct terms){0});
    if (lock->pooled) {
        lock->pooled->contended = contended;
        pacing_send(lock->pooled, first_waiter(lock)->hold->caller);
        return;
    }
    dlock_error failure;
    error_no_memory(&failure);
    fail_waiters(lock, &failure);
}

static bool may_pool(const struct terms *terms)
{
    return !terms->shared && !terms->fair && !terms->has_note && !terms->min_hold_ms &&
           !terms->try_only;
}

int queue_join(struct part *part, dlock_error *error)
{
    struct lock *lock = part->lock;
    const struct terms *terms = &part->hold->terms;
    if (terms->try_only && conflicts_on_this_host(part))
        return error_set(
            error, DLOCK_BUSY,
            "'%.200s' is held by another caller on this host: try later, or wait for it",
            lock->name);

    bool pools = may_pool(terms);
    if (pools && lock->pooled) {
        slot_outdate(lock->pooled);
    } else {
        struct slot *slot = slot_new(lock, terms);
        if (!slot)
            return error_no_memory(error);
        if (pools)
            lock->pooled = slot;
        else
            pair(slot, part);
        pacing_send(slot, part->hold->caller);
    }
    if (pools) {
        list_append(&lock->waiters, &part->link);
        lock->waiter_count++;
    }
    return DLOCK_OK;
}

int queue_claim(struct part *part, const struct ticket_part *ticket, uint64_t keep_until,
                dlock_error *error)
{
    struct slot *slot = slot_new(part->lock, &part->hold->terms);
    if (!slot)
        return error_no_memory(error);
    struct entry *entry = &slot->entry;
    memcpy(entry->id, ticket->id, sizeof entry->id);
    entry->number = ticket->token >> TURN_BITS;
    entry->attempt = part->hold->attempt;
    entry->keep_until = keep_until;
    entry->terms.try_only = false;
    slot->turn = ticket->token & LAST_TURN;
    slot->claimed = slot->known = true;
    pair(slot, part);
    entry->backend->ops->claim(entry->backend, entry);
    return DLOCK_OK;
}

bool queue_knows(const struct part *part, const char *entry_id, struct part **user)
{
    const struct slot *slot = slot_find(part->lock, entry_id);
    *user = slot ? slot->part : NULL;
    return slot != NULL;
}

void queue_mark_claimed(struct part *part)
{
    part->slot->claimed = true;
}

static bool may_hand_on(const struct slot *slot)
{
    const struct lock *lock = slot->lock;
    return lock->pooled == slot && lock->waiter_count > 0 && !slot->claimed && !slot->revoked &&
           slot->turn < LAST_TURN && route_now(lock->route) - slot->granted_at < HANDOFF_WINDOW &&
           lease_valid(slot->entry.lease);
}

static void stop_waiting(struct part *part)
{
    struct lock *lock = part->lock;
    list_remove(&part->link);
    lock->waiter_count--;
    if (lock->pooled && lock->waiter_count == 0 && !lock->pooled->part)
        send_release(lock->pooled, part);
    else if (lock->pooled)
        slot_outdate(lock->pooled);
}

bool queue_leave(struct part *part, enum leaving how)
{
    struct lock *lock = part->lock;
    struct slot *slot = part->slot;
    if (!slot) {
        if (list_linked(&part->link))
            stop_waiting(part);
        return false;
    }
    if (may_hand_on(slot)) {
        unpair(slot);
        pair(slot, next_waiter(lock));
        slot->turn++;
        slot_outdate(slot);
        lock->route->stats.handoffs++;
        hold_part_granted(slot->part);
        return false;
    }
    if (how != LEAVE_CONFIRMED)
        unpair(slot);
    if (how == LEAVE_UNUSED)
        slot->entry.terms.min_hold_ms = 0;
    bool sent = send_release(slot, part);
    ask_for_waiters(lock, true);
    return sent && how == LEAVE_CONFIRMED;
}

void queue_on_queued(struct entry *entry)
{
    struct slot *slot = slot_of(entry);
    slot->contended = true;
    if (slot->state == SLOT_ASKED)
        pacing_finish(slot);
}

static void grant(struct slot *slot)
{
    slot_move(slot, SLOT_GRANTED);
    if (slot->lock->pooled == slot)
        pair(slot, next_waiter(slot->lock));
    if (slot->contended || slot->lock->waiter_count > 0)
        slot_outdate(slot);
    hold_part_granted(slot->part);
}

void queue_on_granted(struct entry *entry)
{
    struct slot *slot = slot_of(entry);
    if (slot->state != SLOT_ASKED)
        return;
    pacing_finish(slot);
    if (lease_valid(entry->lease)) {
        grant(slot);
    } else {
        slot_move(slot, SLOT_HELD_BACK);
        list_append(&entry->lease->held_back, &slot->pending);
    }
}

void queue_lease_confirmed(struct lease *lease)
{
    for (struct list *node; (node = list_pop(&lease->held_back));)
        grant(container_of(node, struct slot, pending));
}

void queue_on_revoked(struct entry *entry, const char *reason)
{
    struct slot *slot = slot_of(entry);
    if (slot->revoked || slot->state == SLOT_RELEASING)
        return;
    slot->revoked = true;
    if (slot->part) {
        dlock_error cause;
        error_set(&cause, DLOCK_LOST, "%s", reason);
        backend_log(entry->backend, DLOCK_LOG_WARNING, "'%s' is taken from its holder: %s",
                    entry->name, reason);
        hold_part_lost(slot->part, &cause);
    } else {
        struct lock *lock = slot->lock;
        send_release(slot, first_waiter(lock));
        ask_for_waiters(lock, true);
    }
}

void queue_on_closed(struct entry *entry, const dlock_error *outcome)
{
    struct slot *slot = slot_of(entry);
    struct lock *lock = slot->lock;
    bool released = slot->state == SLOT_RELEASING;
    bool held = slot->state == SLOT_GRANTED || slot->claimed;
    bool pooled = lock->pooled == slot;
    bool lease_ended = entry->lease && !lease_valid(entry->lease);
    struct part *part = unpair(slot);
    lock->references++;
    slot_free(slot);

    if (released) {
        if (part)
            hold_part_released(part, outcome, lease_ended);
    } else if (held || outcome->code == DLOCK_LOST) {
        if (part)
            hold_part_lost(part, outcome);
        ask_for_waiters(lock, false);
    } else if (pooled) {
        fail_waiters(lock, outcome);
    } else if (part) {
        hold_part_failed(part, outcome);
    }
    lock_put(lock);
}

size_t queue_entry_info(const struct entry *entry, char *info)
{
    const struct slot *slot = slot_of(entry);
    const struct lock *lock = slot->lock;
    const struct part *part = slot->part;
    size_t queued = lock->pooled == slot ? lock->waiter_count : 0;
    if (!part && queued > 0) {
        part = first_waiter(lock);
        queued--;
    }
    if (!part)
        return 0;
    return caller_encode(info, part->hold->caller, slot->turn, queued, hold_note(part->hold));
}

static void discard(struct slot *slot)
{
    struct backend *backend = slot->entry.backend;
    if (slot->known)
        backend->ops->forget(backend, &slot->entry);
    list_remove(&slot->entry.lease_link);
    slot_free(slot);
}

void queue_discard(struct route *route)
{
    timer_stop(route_agenda(route), &route->describing);
    for (size_t i = 0; i < ROUTE_LOCK_TREES; i++)
        for (struct lock *lock; (lock = SPLAY_ROOT(&route->locks[i]));)
            discard(container_of(lock->slots.next, struct slot, link));
}
