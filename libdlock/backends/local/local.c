/* The table dies with its agent, while clients keep their holds until their deadlines. So an agent
 * with a predecessor begins with a grace period, in which it grants nothing but claims. */
#include "backends/local/local.h"

#include "backends/local/table.h"
#include "core/lease.h"

#include <stdlib.h>

enum step { STEP_REQUEST, STEP_CLAIM, STEP_RELEASE };

struct local_entry {
    struct list link; /* In `work` or `postponed`. */
    struct entry *entry;
    struct local_row *row;
    enum step step;
};

struct local {
    struct backend backend;
    struct lease lease;
    struct local_table table;
    struct list work, queries;
    struct list postponed; /* Requests that wait out the grace period. */
    struct task task;
    struct timer grace;
    uint64_t free_at;
    bool renewing, stopping;
};

static struct local *local_of(struct backend *backend)
{
    return container_of(backend, struct local, backend);
}

static uint32_t grace_left_ms(const struct local *local)
{
    uint64_t left = time_until(local->grace.at, local->backend.world->agenda.now);
    return (uint32_t)((left + MILLISECOND - 1) / MILLISECOND);
}

static void perform(struct local *local, struct local_entry *state)
{
    bool in_grace = timer_running(&local->grace);
    if (state->step == STEP_RELEASE) {
        if (state->row)
            local_row_leave(state->row, 0);
        entry_closed(state->entry, NULL);
    } else if (state->step == STEP_CLAIM && in_grace) {
        local_table_claim(&local->table, state->entry, &state->row);
    } else if (state->step == STEP_CLAIM) {
        dlock_error lost;
        error_set(&lost, DLOCK_LOST, "this agent's local:// does not have it");
        entry_closed(state->entry, &lost);
    } else if (in_grace) {
        list_append(&local->postponed, &state->link);
    } else {
        local_table_request(&local->table, state->entry, &state->row);
    }
}

static void answer(struct local *local, struct query *query)
{
    query->grace_ms = grace_left_ms(local);
    if (query->kind == QUERY_DIAGNOSE)
        query_add_finding(query, DLOCK_FINDING_WARNING,
                          "to lock across hosts, use a redis:// or zk:// back end",
                          "local:// keeps P1 to P5 among this agent's clients only: other hosts "
                          "are not excluded");
    else
        local_table_query(&local->table, query);
    query_finish(query, NULL);
}

static void work(struct task *task)
{
    struct local *local = container_of(task, struct local, task);
    struct backend *backend = &local->backend;
    if (local->renewing) {
        local->renewing = false;
        lease_confirm(&local->lease,
                      backend->world->agenda.now + backend->lease_us - backend_margin(backend));
    }
    for (struct list *node; (node = list_pop(&local->work));)
        perform(local, container_of(node, struct local_entry, link));
    for (struct list *node; (node = list_pop(&local->queries));)
        answer(local, container_of(node, struct query, link));
    if (local->stopping) {
        local->stopping = false;
        backend_stopped(backend);
    }
}

static void wake(struct local *local)
{
    task_defer(&local->backend.world->agenda, &local->task, work);
}

static void schedule(struct backend *backend, struct entry *entry, enum step step)
{
    struct local *local = local_of(backend);
    struct local_entry *state = entry->state;
    state->entry = entry;
    state->step = step;
    if (!entry->lease)
        lease_adopt(&local->lease, entry);
    list_remove(&state->link);
    list_append(&local->work, &state->link);
    wake(local);
}

static void request(struct backend *backend, struct entry *entry)
{
    schedule(backend, entry, STEP_REQUEST);
}

static void claim(struct backend *backend, struct entry *entry)
{
    schedule(backend, entry, STEP_CLAIM);
}

static void release(struct backend *backend, struct entry *entry)
{
    schedule(backend, entry, STEP_RELEASE);
}

static void renew(struct backend *backend, struct lease *lease)
{
    local_of(backend)->renewing = true;
    wake(local_of(backend));
}

static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    local_of(backend)->free_at = free_at;
    renew(backend, lease);
}

static void forget(struct backend *backend, struct entry *entry)
{
    struct local_entry *state = entry->state;
    list_remove(&state->link);
    if (state->row)
        local_row_leave(state->row, later(local_of(backend)->free_at, entry->keep_until));
}

static void query(struct backend *backend, struct query *asked)
{
    list_append(&local_of(backend)->queries, &asked->link);
    wake(local_of(backend));
}

/* The table reports every change, watched or not. */
static void watch(struct backend *backend, const char *name, bool on)
{
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    uint32_t left_ms = grace_left_ms(local_of(backend));
    if (left_ms == 0)
        return DLOCK_OK;
    error_set(error, DLOCK_UNAVAILABLE,
              "the agent has restarted, so locks from before may be in use: granting in %.1f s",
              left_ms / 1000.0);
    error->retry_after_ms = left_ms;
    return DLOCK_UNAVAILABLE;
}

static void stop(struct backend *backend)
{
    local_of(backend)->stopping = true;
    wake(local_of(backend));
}

static void destroy(struct backend *backend)
{
    struct local *local = local_of(backend);
    for (struct list *node; (node = list_pop(&local->queries));)
        answer(local, container_of(node, struct query, link));
    local_table_destroy(&local->table);
    lease_destroy(&local->lease);
    timer_stop(&backend->world->agenda, &local->grace);
    task_cancel(&local->task);
    free(local);
}

static const struct backend_ops ops = {
    .entry_size = sizeof(struct local_entry),
    .request = request,
    .claim = claim,
    .release = release,
    .renew = renew,
    .abandon = abandon,
    .forget = forget,
    .query = query,
    .watch = watch,
    .obstacle = obstacle,
    .stop = stop,
    .destroy = destroy,
};

static void on_grace_over(struct timer *timer)
{
    struct local *local = container_of(timer, struct local, grace);
    list_splice(&local->work, &local->postponed);
    wake(local);
}

int local_open(struct backend **backend, struct io *io, const struct address *address,
               dlock_error *error)
{
    struct local *local = calloc(1, sizeof *local);
    if (!local)
        return error_no_memory(error);
    struct agenda *agenda = &io_world(io)->agenda;
    backend_init(&local->backend, &ops, io_world(io), address->lease_us);
    local->backend.reached = true;
    lease_init(&local->lease, &local->backend);
    local_table_init(&local->table, &local->backend, io);
    list_init(&local->work);
    list_init(&local->queries);
    list_init(&local->postponed);
    if (address->has_predecessor)
        timer_start(agenda, &local->grace, agenda->now + address->max_lease_us, on_grace_over);
    renew(&local->backend, &local->lease);
    *backend = &local->backend;
    return DLOCK_OK;
}
