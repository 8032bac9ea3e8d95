#include "backends/local/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_SIZE = 500 };

struct local_queue {
    struct map_node node;
    struct local_table *table;
    struct list by_age;
    uint64_t serial;
    struct list holders, waiters;
    size_t holder_count, waiter_count, shared_count;
    uint32_t permits; /* Of its shared rows. */
    struct task settle;
    char name[];
};

static struct agenda *agenda_of(const struct local_table *table)
{
    return &table->backend->world->agenda;
}

static struct local_row *row_at(struct list *node)
{
    return container_of(node, struct local_row, link);
}

static struct local_queue *find_queue(const struct local_table *table, const char *name)
{
    struct map_node *node = map_find(&table->queues, name, strlen(name));
    return node ? container_of(node, struct local_queue, node) : NULL;
}

static struct local_queue *queue_for(struct local_table *table, const char *name)
{
    struct local_queue *queue = find_queue(table, name);
    size_t size = strlen(name);
    if (queue || !(queue = calloc(1, sizeof *queue + size + 1)))
        return queue;
    memcpy(queue->name, name, size + 1);
    if (!map_add(&table->queues, &queue->node, queue->name, size)) {
        free(queue);
        return NULL;
    }
    queue->table = table;
    queue->serial = ++table->last_serial;
    list_init(&queue->holders);
    list_init(&queue->waiters);
    list_append(&table->by_age, &queue->by_age);
    return queue;
}

static void free_queue(struct local_queue *queue)
{
    task_cancel(&queue->settle);
    list_remove(&queue->by_age);
    map_remove(&queue->table->queues, &queue->node);
    free(queue);
}

static bool admits(const struct local_queue *queue, const struct terms *terms)
{
    if (queue->holder_count == 0)
        return true;
    return terms->shared && row_at(queue->holders.next)->terms.shared &&
           (terms->permits == 0 || queue->holder_count < terms->permits);
}

static void grant(struct local_row *row, uint64_t number)
{
    struct local_queue *queue = row->queue;
    list_remove(&row->link);
    list_append(&queue->holders, &row->link);
    queue->waiter_count--;
    queue->holder_count++;
    queue->table->last_number = later(queue->table->last_number, number);
    row->number = number;
    row->since = agenda_of(queue->table)->now;
    backend_changed(queue->table->backend, queue->name);
    entry_granted(row->entry, number);
}

/* Floored by the wall clock, so that tokens also rise from one agent to the next. */
static uint64_t next_number(const struct local_table *table)
{
    return later(table->last_number + 1, io_wall_us(table->io));
}

static void admit_waiters(struct local_queue *queue)
{
    while (queue->waiter_count > 0 && admits(queue, &row_at(queue->waiters.next)->terms))
        grant(row_at(queue->waiters.next), next_number(queue->table));
}

static void settle(struct task *task)
{
    struct local_queue *queue = container_of(task, struct local_queue, settle);
    backend_changed(queue->table->backend, queue->name);
    admit_waiters(queue);
    if (queue->holder_count + queue->waiter_count == 0)
        free_queue(queue);
}

static void remove_row(struct local_row *row)
{
    struct local_queue *queue = row->queue;
    *(row->number ? &queue->holder_count : &queue->waiter_count) -= 1;
    queue->shared_count -= row->terms.shared;
    list_remove(&row->link);
    timer_stop(agenda_of(queue->table), &row->lapse);
    free(row->last_info);
    free(row);
    task_defer(agenda_of(queue->table), &queue->settle, settle);
}

static void on_lapse(struct timer *timer)
{
    remove_row(container_of(timer, struct local_row, lapse));
}

static uint64_t min_hold_end(const struct local_row *row)
{
    return row->number && !row->revoked ? row->since + row->terms.min_hold_ms * MILLISECOND : 0;
}

void local_row_leave(struct local_row *row, uint64_t until)
{
    struct agenda *agenda = agenda_of(row->queue->table);
    row->terms.min_hold_ms = row->entry->terms.min_hold_ms;
    row->kept_until = until;
    until = row->number ? later(until, min_hold_end(row)) : 0;
    if (until <= agenda->now) {
        remove_row(row);
        return;
    }
    row->entry = NULL;
    timer_start(agenda, &row->lapse, until, on_lapse);
    task_defer(agenda, &row->queue->settle, settle);
}

/* Closes the entry if it cannot. */
static struct local_row *add_row(struct local_table *table, struct entry *entry)
{
    const struct terms *terms = &entry->terms;
    struct local_queue *queue = queue_for(table, entry->name);
    bool disagrees =
        queue && terms->shared && queue->shared_count && queue->permits != terms->permits;
    struct local_row *row = queue && !disagrees ? calloc(1, sizeof *row) : NULL;
    if (!row) {
        dlock_error failure;
        error_no_memory(&failure);
        if (disagrees)
            error_set(&failure, DLOCK_INVALID,
                      "'%.200s' is in use with %u permits (0 is a read lock), not %u: make all its "
                      "callers agree",
                      entry->name, queue->permits, terms->permits);
        if (queue)
            task_defer(agenda_of(table), &queue->settle, settle);
        entry_closed(entry, &failure);
        return NULL;
    }
    *row = (struct local_row){
        .queue = queue, .entry = entry, .terms = *terms, .since = agenda_of(table)->now};
    if (terms->min_hold_ms && (row->last_info = malloc(ENTRY_INFO_MAX)))
        row->last_info_size = entry_info(entry, row->last_info);
    list_append(&queue->waiters, &row->link);
    queue->waiter_count++;
    queue->shared_count += terms->shared;
    if (terms->shared)
        queue->permits = terms->permits;
    return row;
}

void local_table_request(struct local_table *table, struct entry *entry, struct local_row **made)
{
    struct local_row *row = add_row(table, entry);
    if (!row)
        return;
    *made = row;
    admit_waiters(row->queue);
    if (row->number)
        return;
    if (!row->terms.try_only) {
        entry_queued(entry);
        return;
    }
    dlock_error busy;
    error_set(&busy, DLOCK_BUSY, "'%.200s' is held by another caller: try later, or wait for it",
              entry->name);
    remove_row(row);
    entry_closed(entry, &busy);
}

void local_table_claim(struct local_table *table, struct entry *entry, struct local_row **made)
{
    struct local_queue *queue = find_queue(table, entry->name);
    if (queue && !admits(queue, &entry->terms)) {
        dlock_error lost;
        error_set(&lost, DLOCK_LOST, "another caller has it now");
        entry_closed(entry, &lost);
        return;
    }
    struct local_row *row = add_row(table, entry);
    if (row) {
        *made = row;
        grant(row, entry->number);
    }
}

static void describe_rows(struct query *query, struct list *rows, size_t most, uint64_t now)
{
    for (struct list *node = rows->next; node != rows && most-- > 0; node = node->next) {
        const struct local_row *row = row_at(node);
        char info[ENTRY_INFO_MAX];
        query_add_entry(query,
                        &(struct sighting){
                            .info = row->entry ? (struct span){info, entry_info(row->entry, info)}
                                               : (struct span){row->last_info, row->last_info_size},
                            .number = row->number,
                            .age_ms = (now - row->since) / MILLISECOND,
                            .min_hold_left_ms = time_until(min_hold_end(row), now) / MILLISECOND,
                            .permits = row->terms.permits,
                            .granted = row->number != 0,
                            .shared = row->terms.shared,
                            .revoked = row->revoked,
                            .released = !row->entry,
                        });
    }
}

static void describe(struct query *query, struct local_queue *queue)
{
    uint64_t now = agenda_of(queue->table)->now;
    if (queue->holder_count + queue->waiter_count == 0)
        return;
    query_add_lock(query, span_of(queue->name), queue->holder_count, queue->waiter_count);
    describe_rows(query, &queue->holders, LISTED_HOLDERS_MAX, now);
    describe_rows(query, &queue->waiters, LISTED_WAITERS_MAX, now);
}

/* A cursor is the next queue's serial and name. The name finds it at once; if it has gone, the
 * serial finds its place. */
static struct list *resume(struct local_table *table, const char *cursor)
{
    char *name;
    uint64_t serial = strtoull(cursor, &name, 10);
    struct local_queue *queue = *name ? find_queue(table, name + 1) : NULL;
    if (queue && queue->serial == serial)
        return &queue->by_age;
    struct list *node = table->by_age.next;
    while (node != &table->by_age &&
           container_of(node, struct local_queue, by_age)->serial < serial)
        node = node->next;
    return node;
}

static void list_page(struct local_table *table, struct query *query)
{
    size_t prefix_size = strlen(query->name);
    size_t seen = 0;
    for (struct list *node = resume(table, query->cursor); node != &table->by_age;
         node = node->next) {
        struct local_queue *queue = container_of(node, struct local_queue, by_age);
        if (seen++ == PAGE_SIZE) {
            char cursor[NAME_SIZE_MAX + 32];
            (void)snprintf(cursor, sizeof cursor, "%" PRIu64 " %s", queue->serial, queue->name);
            query_set_cursor(query, span_of(cursor));
            return;
        }
        if (strncmp(queue->name, query->name, prefix_size) == 0)
            describe(query, queue);
    }
}

static void revoke_holders(struct query *query, struct local_queue *queue)
{
    list_each_safe(node, &queue->holders) {
        struct local_row *row = row_at(node);
        if (query->number && query->number != row->number)
            continue;
        query->broken++;
        row->revoked = true;
        if (row->entry)
            entry_revoked(row->entry, query->reason);
        else if (row->kept_until <= agenda_of(queue->table)->now)
            remove_row(row);
        else
            timer_start(agenda_of(queue->table), &row->lapse, row->kept_until, on_lapse);
    }
}

void local_table_query(struct local_table *table, struct query *query)
{
    struct local_queue *queue = find_queue(table, query->name);
    if (query->kind == QUERY_LIST)
        list_page(table, query);
    else if (queue && query->kind == QUERY_REVOKE)
        revoke_holders(query, queue);
    else if (queue)
        describe(query, queue);
}

void local_table_init(struct local_table *table, struct backend *backend, struct io *io)
{
    *table = (struct local_table){.backend = backend, .io = io};
    list_init(&table->by_age);
}

void local_table_destroy(struct local_table *table)
{
    for (struct list *oldest; (oldest = list_pop(&table->by_age));) {
        struct local_queue *queue = container_of(oldest, struct local_queue, by_age);
        list_splice(&queue->holders, &queue->waiters);
        for (struct list *node; (node = list_pop(&queue->holders));)
            remove_row(row_at(node));
        free_queue(queue);
    }
}
