#include "core/slot.h"

#include "core/pacing.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A description is stored again only if the slot lasts one or two of these, so that the quick turns
 * of a busy lock cost the server nothing. */
#define DESCRIBE_TICK (50 * MILLISECOND)

struct index_key {
    const struct lock *lock;
    char id[ENTRY_ID_SIZE];
};

static_assert(sizeof(struct index_key) == sizeof(void *) + ENTRY_ID_SIZE, "a key has no padding");

struct index_row {
    struct map_node node;
    struct index_key key;
    struct slot *slot;
};

int compare_locks(const struct lock *a, const struct lock *b)
{
    return strcmp(a->name, b->name);
}

SPLAY_GENERATE(locks, lock, in_route, compare_locks)

struct lock *lock_get(struct route *route, struct span name)
{
    struct lock *lock = calloc(1, sizeof *lock + name.size + 1);
    if (!lock)
        return NULL;
    memcpy(lock->name, name.bytes, name.size);
    lock->tree = map_hash(name.bytes, name.size) % ROUTE_LOCK_TREES;
    struct lock *known = SPLAY_INSERT(locks, &route->locks[lock->tree], lock);
    if (known) {
        free(lock);
        known->references++;
        return known;
    }
    lock->route = route;
    lock->references = 1;
    list_init(&lock->slots);
    list_init(&lock->waiters);
    return lock;
}

void lock_put(struct lock *lock)
{
    if (--lock->references > 0)
        return;
    SPLAY_REMOVE(locks, &lock->route->locks[lock->tree], lock);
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

static struct slot *slot_at(struct list *node)
{
    return container_of(node, struct slot, link);
}

static struct index_key key_of(const struct lock *lock, const char *id)
{
    struct index_key key = {.lock = lock};
    memcpy(key.id, id, sizeof key.id);
    return key;
}

static struct index_row *find_row(const struct lock *lock, const char *id)
{
    struct index_key key = key_of(lock, id);
    struct map_node *node = map_find(&lock->route->slot_index, &key, sizeof key);
    return node ? container_of(node, struct index_row, node) : NULL;
}

static bool add_to_index(struct slot *slot)
{
    struct index_row *row = malloc(sizeof *row);
    if (!row)
        return false;
    *row = (struct index_row){.key = key_of(slot->lock, slot->entry.id), .slot = slot};
    slot->indexed = map_add(&slot->lock->route->slot_index, &row->node, &row->key, sizeof row->key);
    if (!slot->indexed)
        free(row);
    return slot->indexed; /* NOLINT(clang-analyzer-unix.Malloc): the map has the row. */
}

static void remove_from_index(const struct slot *slot)
{
    struct index_row *row = find_row(slot->lock, slot->entry.id);
    map_remove(&slot->lock->route->slot_index, &row->node);
    free(row);
}

/* Only claims ask, so slots are indexed only then. Those that are not yet are the lock's newest. */
struct slot *slot_find(struct lock *lock, const char *id)
{
    struct list *node = &lock->slots;
    while (node->prev != &lock->slots && !slot_at(node->prev)->indexed)
        node = node->prev;
    while (node != &lock->slots && add_to_index(slot_at(node)))
        node = node->next;
    /* Any that are left found no memory. */
    for (; node != &lock->slots; node = node->next)
        if (memcmp(slot_at(node)->entry.id, id, ENTRY_ID_SIZE) == 0)
            return slot_at(node);
    const struct index_row *row = find_row(lock, id);
    return row ? row->slot : NULL;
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
    if (slot->indexed)
        remove_from_index(slot);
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
