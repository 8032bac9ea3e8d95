#include "core/slot.h"

#include "core/pacing.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A description is stored again only if the slot lasts one or two of these, so that the quick turns
 * of a busy lock cost the server nothing. */
#define DESCRIBE_TICK (50 * MILLISECOND)

struct lock *lock_get(struct route *route, struct span name)
{
    struct map_node *node = map_find(&route->locks, name.bytes, name.size);
    struct lock *lock = node ? container_of(node, struct lock, node) : NULL;
    if (!lock) {
        lock = malloc(sizeof *lock + name.size + 1);
        if (!lock)
            return NULL;
        *lock = (struct lock){.route = route};
        list_init(&lock->slots);
        list_init(&lock->waiters);
        *(char *)mempcpy(lock->name, name.bytes, name.size) = '\0';
        if (!map_add(&route->locks, &lock->node, lock->name, name.size)) {
            free(lock);
            return NULL;
        }
    }
    lock->references++;
    return lock;
}

void lock_put(struct lock *lock)
{
    if (--lock->references > 0)
        return;
    map_remove(&lock->route->locks, &lock->node);
    free(lock);
}

struct slot *slot_new(struct lock *lock, const struct terms *terms)
{
    struct backend *backend = lock->route->backend;
    struct slot *slot = calloc(1, sizeof *slot + backend->ops->entry_size);
    if (!slot)
        return NULL;
    slot->entry.backend = backend;
    slot->entry.state = slot->backend_state;
    slot->entry.name = lock->name;
    slot->entry.terms = *terms;
    world_random_id(backend->world, slot->entry.id, sizeof slot->entry.id);
    slot->lock = lock;
    lock->references++;
    list_append(&lock->slots, &slot->link);
    return slot;
}

void slot_move(struct slot *slot, enum slot_state state)
{
    assert(state > slot->state);
    struct lock *lock = slot->lock;
    list_remove(&slot->pending);
    if (slot->state == SLOT_GRANTED)
        lock->granted_slots--;
    slot->state = state;
    if (state == SLOT_GRANTED) {
        lock->granted_slots++;
        lock->granted_shared = slot->entry.terms.shared;
        slot->granted_at = route_now(lock->route);
    } else if (state == SLOT_RELEASING) {
        lock->route->releasing++;
        if (lock->pooled == slot)
            lock->pooled = NULL;
    }
}

void slot_free(struct slot *slot)
{
    struct lock *lock = slot->lock;
    pacing_finish(slot);
    if (slot->state != SLOT_RELEASING)
        slot_move(slot, SLOT_RELEASING);
    route_release_finished(lock->route);
    list_remove(&slot->link);
    free(slot);
    lock_put(lock);
}

static void describe_overdue(struct timer *timer)
{
    struct route *route = container_of(timer, struct route, describing);
    for (struct list *node; (node = list_pop(&route->overdue));)
        route->backend->ops->describe(route->backend,
                                      &container_of(node, struct slot, pending)->entry);
    list_splice(&route->overdue, &route->outdated);
    if (!list_empty(&route->overdue))
        timer_start(route_agenda(route), timer, route_now(route) + DESCRIBE_TICK, describe_overdue);
}

void slot_outdate(struct slot *slot)
{
    struct route *route = slot->lock->route;
    if (!route->backend->ops->describe || list_linked(&slot->pending))
        return;
    list_append(&route->outdated, &slot->pending);
    if (!timer_running(&route->describing))
        timer_start(route_agenda(route), &route->describing, route_now(route) + DESCRIBE_TICK,
                    describe_overdue);
}
