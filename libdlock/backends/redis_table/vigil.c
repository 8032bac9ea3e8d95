/* Nobody publishes that a holder has died, so for each name that is waited for or watched, the
 * engine looks again when the script says that a holder may lapse. Grants come in order, so it is
 * enough that the name's first waiter asks, however many there are. */
#include "backends/redis_table/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEAF_WATCH_PERIOD (200 * MILLISECOND)
enum { ASKED_TOGETHER = 32 };

struct vigil {
    struct map_node node;
    struct redis_table *owner;
    struct table *table;
    struct list table_link, check_link;
    struct list waiters;
    struct timer timer;
    unsigned in_flight;
    bool unfinished;

    bool watched, listening;
    uint64_t changed_at; /* By the server's clock. */
    struct redis_channel channel;

    char *name; /* The end of the channel's name. */
    char text[];
};

struct waiter {
    struct map_node node;
    struct list link;
    struct vigil *vigil;
    struct place *place;
};

static struct place *place_at(struct list *node)
{
    return container_of(node, struct waiter, link)->place;
}

static void look(struct timer *timer);

static void look_within(struct vigil *vigil, uint64_t patience)
{
    struct agenda *agenda = owner_agenda(vigil->owner);
    uint64_t at = agenda->now + earlier(patience, vigil->owner->backend.lease_us);
    if (!timer_running(&vigil->timer) || at < vigil->timer.at)
        timer_start(agenda, &vigil->timer, at, look);
}

static void look_now(struct vigil *vigil)
{
    struct table *table = vigil->table;
    if (!list_empty(&vigil->waiters))
        place_ask_again(place_at(vigil->waiters.next));
    if (table && (vigil->watched || vigil->unfinished) && !list_linked(&vigil->check_link)) {
        list_append(&table->checks, &vigil->check_link);
        table_flush_soon(table);
    }
}

static void look(struct timer *timer)
{
    struct vigil *vigil = container_of(timer, struct vigil, timer);
    /* An engine that is refused a lease can still watch, by inspecting. */
    bool leaseless = vigil->watched && vigil->table && is_refusal(&vigil->table->trouble);
    bool deaf = vigil->watched && (leaseless || !vigil->channel.live);
    look_within(vigil, deaf ? DEAF_WATCH_PERIOD : NEVER);
    look_now(vigil);
    if (leaseless)
        backend_changed(&vigil->owner->backend, vigil->name);
}

/* Coming and going */

static void stop_listening(struct vigil *vigil)
{
    if (vigil->listening)
        redis_unlisten(redis_topology_subscriber(vigil->owner->topology), &vigil->channel);
    vigil->listening = false;
}

static void destroy(struct vigil *vigil)
{
    stop_listening(vigil);
    map_remove(&vigil->owner->vigils, &vigil->node);
    list_remove(&vigil->table_link);
    list_remove(&vigil->check_link);
    timer_stop(owner_agenda(vigil->owner), &vigil->timer);
    free(vigil);
}

static void destroy_if_idle(struct vigil *vigil)
{
    if (list_empty(&vigil->waiters) && !vigil->watched && !vigil->unfinished && !vigil->in_flight)
        destroy(vigil);
}

static void attach(struct vigil *vigil)
{
    vigil->table = table_for(vigil->owner, vigil->name);
    if (vigil->table)
        list_append(&vigil->table->vigils, &vigil->table_link);
}

static struct vigil *find(struct redis_table *owner, const char *name)
{
    struct map_node *node = map_find(&owner->vigils, name, strlen(name));
    return node ? container_of(node, struct vigil, node) : NULL;
}

static struct vigil *find_or_add(struct redis_table *owner, const char *name)
{
    struct vigil *vigil = find(owner, name);
    if (vigil)
        return vigil;
    size_t size = strlen(name);
    vigil = malloc(sizeof *vigil + KEY_SIZE + size + 1);
    if (!vigil)
        return NULL;
    *vigil = (struct vigil){.owner = owner};
    list_init(&vigil->waiters);
    vigil->name = memcpy(vigil->text + KEY_SIZE, name, size + 1);
    if (!map_add(&owner->vigils, &vigil->node, vigil->name, size)) {
        free(vigil);
        return NULL;
    }
    attach(vigil);
    return vigil;
}

void vigils_free(struct redis_table *owner)
{
    for (struct map_node *node; (node = map_first(&owner->vigils));)
        destroy(container_of(node, struct vigil, node));
}

/* Waiters */

static bool add_waiter(struct place *place)
{
    struct table *table = place->table;
    struct vigil *vigil = find_or_add(table->owner, place->entry->name);
    struct waiter *waiter = vigil ? calloc(1, sizeof *waiter) : NULL;
    if (!waiter || !map_add(&table->waiters, &waiter->node, place->entry->id, ENTRY_ID_SIZE)) {
        free(waiter);
        if (vigil)
            destroy_if_idle(vigil);
        return false;
    }
    waiter->vigil = vigil;
    waiter->place = place;
    place->waiter = waiter;
    list_append(&vigil->waiters, &waiter->link);
    news_poll_if_deaf(table);
    return true;
}

bool vigil_join(struct place *place, uint64_t patience)
{
    if (!place->waiter && !add_waiter(place))
        return false;
    look_within(place->waiter->vigil, patience);
    return true;
}

void vigil_leave(struct place *place)
{
    struct waiter *waiter = place->waiter;
    if (!waiter)
        return;
    struct vigil *vigil = waiter->vigil;
    if (vigil->waiters.next == &waiter->link && (place->wants_ask || place->asking))
        look_within(vigil, 0); /* It was looking on behalf of the others. */
    list_remove(&waiter->link);
    map_remove(&place->table->waiters, &waiter->node);
    free(waiter);
    place->waiter = NULL;
    destroy_if_idle(vigil);
}

struct place *vigil_find_waiter(struct table *table, struct span id)
{
    struct map_node *node = map_find(&table->waiters, id.bytes, id.size);
    if (node)
        return container_of(node, struct waiter, node)->place;
    for (size_t i = 0; i < table->call_count && id.size == ENTRY_ID_SIZE; i++) {
        struct call *call = table_call(table, i);
        for (struct op *op = call->ops; op < call->ops + call->count; op++)
            if (op->place && op->place->asking &&
                memcmp(op->place->entry->id, id.bytes, ENTRY_ID_SIZE) == 0)
                return op->place;
    }
    return NULL;
}

void vigil_ask_more(struct place *place)
{
    struct list *end = &place->waiter->vigil->waiters, *node = place->waiter->link.next;
    for (int i = 0; i < ASKED_TOGETHER && node != end; i++, node = node->next)
        if (!place_at(node)->asking)
            place_ask_again(place_at(node));
}

void vigil_follow_up(struct table *table, const char *name)
{
    struct vigil *vigil = find_or_add(table->owner, name);
    if (vigil) {
        vigil->unfinished = true;
        look_now(vigil);
    }
}

void vigils_refresh(struct table *table)
{
    list_each(node, &table->vigils)
        look_now(container_of(node, struct vigil, table_link));
    /* A request in flight may have been queued and then granted, and its reply will not say so. */
    for (size_t i = 0; i < table->call_count; i++) {
        struct call *call = table_call(table, i);
        for (struct op *op = call->ops; op < call->ops + call->count; op++)
            if (op->place && op->place->asking)
                place_ask_again(op->place);
    }
}

/* Watches */

/* The core may end the watch when it is told, so the vigil is pinned meanwhile. */
static void note_change(struct vigil *vigil, uint64_t changed_at)
{
    if (vigil->watched && changed_at != vigil->changed_at) {
        vigil->changed_at = changed_at;
        vigil->in_flight++;
        backend_changed(&vigil->owner->backend, vigil->name);
        vigil->in_flight--;
    }
    destroy_if_idle(vigil);
}

static void on_heard(struct redis_channel *channel, struct span text)
{
    struct vigil *vigil = container_of(channel, struct vigil, channel);
    look_within(vigil, backend_margin(&vigil->owner->backend)); /* To time the new holder. */
    vigil->changed_at = 0;
    note_change(vigil, span_number(text));
}

static void on_channel_changed(struct redis_channel *channel)
{
    look_within(container_of(channel, struct vigil, channel), 0);
}

static void start_watching(struct vigil *vigil)
{
    char prefix[KEY_SIZE];
    size_t size = (size_t)snprintf(prefix, sizeof prefix, "%.90s:w:", vigil->table->key);
    const char *start = memcpy(vigil->name - size, prefix, size);
    vigil->channel = (struct redis_channel){
        .name = span_of(start), .heard = on_heard, .changed = on_channel_changed};
    vigil->listening =
        redis_listen(redis_topology_subscriber(vigil->owner->topology), &vigil->channel);
    vigil->changed_at = 0;
    look_within(vigil, 0);
}

void vigil_watch(struct redis_table *owner, const char *name, bool on)
{
    struct vigil *vigil = on ? find_or_add(owner, name) : find(owner, name);
    if (!vigil)
        return;
    vigil->watched = on;
    stop_listening(vigil);
    if (on && vigil->table)
        start_watching(vigil);
    destroy_if_idle(vigil);
}

void vigils_place(struct redis_table *owner)
{
    for (struct map_node *node = map_first(&owner->vigils); node; node = map_next(node)) {
        struct vigil *vigil = container_of(node, struct vigil, node);
        attach(vigil);
        if (vigil->table)
            start_watching(vigil);
    }
}

/* Checks */

const char *vigil_name(const struct vigil *vigil)
{
    return vigil->name;
}

void vigils_fill(struct table *table, struct call *call)
{
    for (struct list *node; call->count < BATCH_MAX / 2 && (node = list_pop(&table->checks));) {
        struct vigil *vigil = container_of(node, struct vigil, check_link);
        vigil->in_flight++;
        call->ops[call->count++] =
            (struct op){.kind = vigil->watched ? OP_WATCH : OP_CHECK, .vigil = vigil};
    }
}

void vigil_take_verdict(struct op *op, const struct verdict *verdict)
{
    struct vigil *vigil = op->vigil;
    op->vigil = NULL;
    vigil->in_flight--;
    if (!verdict) {
        destroy_if_idle(vigil);
        return;
    }
    vigil->unfinished = verdict->first == 0;
    look_within(vigil, verdict->first);
    note_change(vigil, verdict->second);
}
