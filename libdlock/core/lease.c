#include "core/lease.h"

static struct agenda *agenda_of(const struct lease *lease)
{
    return &lease->backend->world->agenda;
}

static void on_renewal(struct timer *timer);

static void schedule_renewal(struct lease *lease)
{
    struct agenda *agenda = agenda_of(lease);
    timer_start(agenda, &lease->renewal, agenda->now + backend_margin(lease->backend), on_renewal);
}

static void on_renewal(struct timer *timer)
{
    struct lease *lease = container_of(timer, struct lease, renewal);
    schedule_renewal(lease);
    /* Waking from a pause, the expiry is due in this same turn: do not prolong a dead lease. */
    if (lease->deadline == 0 || lease_valid(lease))
        lease->backend->ops->renew(lease->backend, lease);
}

static void on_expiry(struct timer *timer)
{
    struct lease *lease = container_of(timer, struct lease, expiry);
    dlock_error cause;
    if (lease->backend->ops->obstacle(lease->backend, NULL, &cause) == DLOCK_OK)
        error_set(&cause, DLOCK_LOST, "the server was slow, or this process was paused");
    error_set(&cause, DLOCK_LOST, "the lease could not be renewed in time: %s", cause.message);
    lease_lose(lease, &cause);
}

void lease_init(struct lease *lease, struct backend *backend)
{
    *lease = (struct lease){.backend = backend};
    list_init(&lease->entries);
    list_init(&lease->stakes);
    list_init(&lease->held_back);
    list_append(&backend->leases, &lease->link);
    schedule_renewal(lease);
}

void lease_destroy(struct lease *lease)
{
    timer_stop(agenda_of(lease), &lease->renewal);
    timer_stop(agenda_of(lease), &lease->expiry);
    list_remove(&lease->link);
}

void lease_adopt(struct lease *lease, struct entry *entry)
{
    list_remove(&entry->lease_link);
    list_append(&lease->entries, &entry->lease_link);
    entry->lease = lease;
}

void lease_confirm(struct lease *lease, uint64_t deadline)
{
    struct agenda *agenda = agenda_of(lease);
    bool overdue = lease->deadline != 0 && !lease_valid(lease);
    if (overdue || deadline <= later(lease->deadline, agenda->now))
        return;
    lease->deadline = deadline;
    timer_start(agenda, &lease->expiry, deadline, on_expiry);
    lease->backend->events->extended(lease);
}

void lease_lose(struct lease *lease, const dlock_error *cause)
{
    struct backend *backend = lease->backend;
    uint64_t free_at = lease->deadline ? lease->deadline + backend_margin(backend) : 0;
    dlock_error lost = *cause;
    lost.code = DLOCK_LOST;

    /* Waiters ask again as they are closed, and their new entries belong to the next lease. */
    struct list doomed;
    list_init(&doomed);
    list_splice(&doomed, &lease->entries);
    lease->deadline = 0;
    timer_stop(agenda_of(lease), &lease->expiry);
    backend->ops->abandon(backend, lease, free_at);
    if (free_at)
        backend->events->expired(lease, &lost);
    for (struct list *node; (node = list_pop(&doomed));) {
        struct entry *entry = container_of(node, struct entry, lease_link);
        backend->ops->forget(backend, entry);
        entry_closed(entry, &lost);
    }
}
