#include "backends/redis_table/redis_table.h"

#include "backends/name_hash.h"
#include "backends/redis_table/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <table_script.h>

static struct redis_table *owner_of(struct backend *backend)
{
    return container_of(backend, struct redis_table, backend);
}

/* Tables */

/* Which table has a name is part of the stored format. */
struct table *table_for(struct redis_table *owner, const char *name)
{
    if (owner->table_count < 2)
        return owner->tables;
    uint32_t hash = name_hash(name);
    return &owner->tables[(hash ^ hash >> 16) % owner->table_count];
}

/* A Cluster's tables get the first keys that fall into each sixteenth of the slots. */
static void name_table(struct table *table, size_t index)
{
    const char *namespace = table->owner->site.address->namespace;
    (void)snprintf(table->key, sizeof table->key, "%s:table", namespace);
    for (unsigned salt = 0; table->owner->table_count > 1; salt++) {
        (void)snprintf(table->key, sizeof table->key, "%s:table:%zu:%u", namespace, index, salt);
        table->slot = redis_slot(span_of(table->key));
        if (table->slot / (REDIS_SLOTS / CLUSTER_TABLES) == index)
            return;
    }
}

static void table_init(struct table *table, struct redis_table *owner, size_t index)
{
    table->owner = owner;
    name_table(table, index);
    struct list *lists[] = {&table->urgent,    &table->requests, &table->unvouched,
                            &table->withdrawn, &table->checks,   &table->vigils};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        list_init(lists[i]);
    lease_init(&table->lease, &owner->backend);
    tenure_begin(table);
}

static void table_destroy(struct table *table)
{
    struct timer *timers[] = {&table->grace_end, &table->pause, &table->sweep, &table->mail};
    news_stop(table);
    for (size_t i = 0; i < sizeof timers / sizeof timers[0]; i++)
        timer_stop(table_agenda(table), timers[i]);
    redis_poll_cancel(&table->poll);
    task_cancel(&table->flush);
    lease_destroy(&table->lease);
}

static void open_tables(struct redis_table *owner, enum redis_shape shape)
{
    const struct address *address = owner->site.address;
    size_t count = shape == REDIS_CLUSTER ? CLUSTER_TABLES : 1;
    owner->tables = calloc(count, sizeof *owner->tables);
    if (!owner->tables)
        return;
    owner->table_count = count;
    owner->polls = shape != REDIS_SINGLE && !address->unsafe_failover;
    const char *mode = owner->polls ? "p" : "s";
    (void)snprintf(owner->settings, sizeof owner->settings, "%s %" PRIu64 " %" PRIu64,
                   address->unsafe_failover ? "u" : mode, address->lease_us, address->max_lease_us);
    for (size_t i = 0; i < count; i++)
        table_init(&owner->tables[i], owner, i);
    vigils_place(owner);
}

/* Entries that came before the first server answered. */
static void place_early_entries(struct task *task)
{
    struct redis_table *owner = container_of(task, struct redis_table, place_task);
    struct list early;
    list_init(&early);
    list_splice(&early, &owner->unplaced);
    for (struct list *node; (node = list_pop(&early));) {
        struct place *place = container_of(node, struct place, link);
        if (owner->tables)
            place_join(table_for(owner, place->entry->name), place);
        else if (place->releasing)
            place_close(place, NULL);
        else
            list_append(&owner->unplaced, node);
    }
    dlock_error why;
    if (!owner->tables && !redis_primary(owner->topology, 0, &why) && is_refusal(&why))
        places_refuse(&owner->unplaced, &why);
}

static void on_topology_changed(void *context)
{
    struct redis_table *owner = context;
    enum redis_shape shape = redis_topology_shape(owner->topology);
    if (!owner->tables && shape != REDIS_UNKNOWN)
        open_tables(owner, shape);
    place_early_entries(&owner->place_task);
    for (size_t i = 0; i < owner->table_count; i++)
        table_flush_soon(&owner->tables[i]);
    questions_send_soon(owner);
}

/* Entries */

static void admit(struct redis_table *owner, struct place *place)
{
    if (owner->tables) {
        place_join(table_for(owner, place->entry->name), place);
        return;
    }
    list_append(&owner->unplaced, &place->link);
    task_defer(owner_agenda(owner), &owner->place_task, place_early_entries);
}

static void request(struct backend *backend, struct entry *entry)
{
    struct place *place = entry->state;
    *place = (struct place){.entry = entry, .wants_ask = true};
    admit(owner_of(backend), place);
}

static void claim(struct backend *backend, struct entry *entry)
{
    struct place *place = entry->state;
    *place = (struct place){.entry = entry, .wants_claim = true};
    admit(owner_of(backend), place);
}

static void release(struct backend *backend, struct entry *entry)
{
    struct redis_table *owner = owner_of(backend);
    struct place *place = entry->state;
    place_release(place);
    if (!place->table)
        task_defer(owner_agenda(owner), &owner->place_task, place_early_entries);
}

static void describe(struct backend *backend, struct entry *entry)
{
    struct place *place = entry->state;
    place->wants_describe = true;
    if (place->table && !list_linked(&place->link))
        place_enqueue(place);
}

static void forget(struct backend *backend, struct entry *entry)
{
    place_detach(entry->state);
}

void redis_table_raise(struct backend *backend, const char *name, uint64_t number)
{
    struct table *table = table_for(owner_of(backend), name);
    if (!table || number <= table->highest_number)
        return;
    table->highest_number = number;
    table->wants_peek = true;
    table_flush_soon(table);
}

/* Leases */

static void renew(struct backend *backend, struct lease *lease)
{
    struct table *table = container_of(lease, struct table, lease);
    struct redis_topology *topology = table->owner->topology;
    struct redis_conn *conn = redis_primary(topology, table->slot, NULL);
    if (conn && redis_topology_shape(topology) == REDIS_SINGLE)
        redis_conn_recheck(conn);
    tenure_renew_soon(table);
}

/* The server keeps the lease for a whole lease after its last renewal, and so until `free_at`. */
static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    tenure_begin(container_of(lease, struct table, lease));
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    struct redis_table *owner = owner_of(backend);
    if (!owner->tables) {
        dlock_error why;
        if (redis_primary(owner->topology, 0, &why))
            error_set(&why, DLOCK_UNAVAILABLE, "Redis has only just answered");
        return error_copy(error, &why);
    }
    if (name)
        return tenure_obstacle(table_for(owner, name), error);
    int code = DLOCK_OK;
    for (size_t i = 0; i < owner->table_count && code == DLOCK_OK; i++)
        code = tenure_obstacle(&owner->tables[i], error);
    return code;
}

static void query(struct backend *backend, struct query *question)
{
    question_start(owner_of(backend), question);
}

static void watch(struct backend *backend, const char *name, bool on)
{
    vigil_watch(owner_of(backend), name, on);
}

/* Stopping */

static void stop_if_ended(struct task *task)
{
    struct redis_table *owner = container_of(task, struct redis_table, stop_task);
    for (size_t i = 0; i < owner->table_count; i++)
        if (!owner->tables[i].ended)
            return;
    if (!owner->stopping)
        return;
    owner->stopping = false;
    backend_stopped(&owner->backend);
}

void table_end(struct table *table)
{
    table->ended = true;
    task_defer(table_agenda(table), &table->owner->stop_task, stop_if_ended);
}

static void stop(struct backend *backend)
{
    struct redis_table *owner = owner_of(backend);
    owner->stopping = true;
    for (size_t i = 0; i < owner->table_count; i++) {
        struct table *table = &owner->tables[i];
        table->wants_close = table->tenure.first_open_at && list_empty(&table->lease.entries);
        if (table->wants_close)
            table_flush_soon(table);
        else
            table_end(table);
    }
    task_defer(owner_agenda(owner), &owner->stop_task, stop_if_ended);
}

static void destroy(struct backend *backend)
{
    struct redis_table *owner = owner_of(backend);
    questions_end(owner);
    vigils_free(owner);
    for (size_t i = 0; i < owner->table_count; i++)
        table_destroy(&owner->tables[i]);
    redis_topology_close(owner->topology);
    task_cancel(&owner->place_task);
    task_cancel(&owner->stop_task);
    redis_command_free(&owner->command);
    free(owner->tables);
    free(owner);
}

static const struct backend_ops ops = {
    .entry_size = sizeof(struct place),
    .request = request,
    .claim = claim,
    .release = release,
    .describe = describe,
    .renew = renew,
    .abandon = abandon,
    .forget = forget,
    .query = query,
    .watch = watch,
    .obstacle = obstacle,
    .stop = stop,
    .destroy = destroy,
};

int redis_table_open(struct backend **backend, struct io *io, const struct address *address,
                     dlock_error *error)
{
    struct redis_table *owner = calloc(1, sizeof *owner);
    if (!owner)
        return error_no_memory(error);
    backend_init(&owner->backend, &ops, io_world(io), address->lease_us);
    owner->site = (struct redis_site){&owner->backend, io, address};
    list_init(&owner->unplaced);
    list_init(&owner->questions);
    shortage_init(&owner->shortage, &owner->backend);
    owner->script = table_script;
    owner->topology = redis_topology_open(&owner->site, on_topology_changed, owner);
    if (!owner->topology) {
        free(owner);
        return error_no_memory(error);
    }
    *backend = &owner->backend;
    return DLOCK_OK;
}
