/* A table's epoch, lease and grace period, as the engine sees them.
 *
 * Under Sentinel and Cluster a renewal goes: learn the epoch and the server's time, poll, call. The
 * script checks the epoch after the poll, so the poll was about this very run of the server. */
#include "backends/redis_table/table.h"

#include <string.h>

/* What the script says is left of a grace period whose end nobody has vouched for yet. */
enum { GRACE_DUE = 1 };

static uint64_t validity(const struct table *table)
{
    const struct backend *backend = &table->owner->backend;
    return backend->lease_us - backend_margin(backend);
}

void tenure_renew_soon(struct table *table)
{
    table->wants_renewal = true;
    table_flush_soon(table);
}

void tenure_begin(struct table *table)
{
    table_retract_calls(table);
    redis_poll_cancel(&table->poll);
    news_stop(table);
    table->tenure = (struct tenure){.turn_field = "q"};
    world_random_id(table->owner->backend.world, table->tenure.turn_field + 1, LEASE_ID_SIZE + 1);
    news_listen(table);
    tenure_renew_soon(table);
}

/* Polls */

static void on_named(struct redis_poll *poll, struct redis_conn *primary, uint64_t reign)
{
    struct table *table = container_of(poll, struct table, poll);
    if (primary != redis_primary(table->owner->topology, table->slot, NULL))
        return; /* A minority knows of a later failover. The next renewal polls again. */
    table->importing = false;
    table->polled.reign = reign;
    table_flush(table, &table->polled);
}

bool tenure_prepare(struct table *table)
{
    const struct tenure *tenure = &table->tenure;
    uint64_t now = table_agenda(table)->now;

    /* The lease may have expired unseen, and another open would then make it afresh. */
    if (table->lease.deadline == 0 && tenure->first_open_at &&
        now >= tenure->first_open_at + validity(table)) {
        dlock_error cause;
        error_set(&cause, DLOCK_LOST, "Redis did not confirm the lease in time");
        lease_lose(&table->lease, &cause);
        return false;
    }
    return true;
}

void tenure_poll(struct table *table)
{
    uint64_t now = table_agenda(table)->now;
    /* A poll that has taken long would give a deadline of little use. */
    bool running = redis_poll_running(&table->poll) &&
                   now < table->polled.asked_at + 2 * backend_margin(&table->owner->backend);
    if (!table->owner->polls || !table->wants_renewal || !table->epoch[0] || running)
        return;
    table->polled = (struct vouch){.asked_at = now, .server_time = table->server_time};
    table->poll.slot = table->slot;
    table->poll.newcomer = !table->tenure.opened;
    table->poll.named = on_named;
    redis_poll_start(table->owner->topology, &table->poll);
}

/* Grace periods */

static const char *grace_reason(const struct table *table)
{
    if (strcmp(table->grace_cause, "started") == 0)
        return "Redis has just started";
    if (strcmp(table->grace_cause, "missing") == 0)
        return "Redis has no lock table (it is new, restarted or emptied)";
    return "Redis has restarted, failed over or moved the lock table";
}

static uint64_t grace_left(const struct table *table)
{
    return later(time_until(table->grace_end.at, table_agenda(table)->now), MILLISECOND);
}

static void on_grace_end(struct timer *timer)
{
    struct table *table = container_of(timer, struct table, grace_end);
    table->wants_peek = true;
    table_flush_soon(table);
}

static void observe_grace(struct table *table, uint64_t left)
{
    struct redis_table *owner = table->owner;
    struct agenda *agenda = table_agenda(table);
    /* One that is due ends only with a renewal. Looking again would spin for as long as polls fail.
     */
    if (left > GRACE_DUE)
        timer_start(agenda, &table->grace_end, agenda->now + left + MILLISECOND, on_grace_end);
    else
        timer_stop(agenda, &table->grace_end);
    if (table->in_grace == (left > 0))
        return;
    table->in_grace = left > 0;
    if (table->in_grace && owner->tables_in_grace++ == 0)
        backend_log(&owner->backend, DLOCK_LOG_WARNING,
                    "%s, so locks from before may be in use: a grace period of %.1f s begins",
                    grace_reason(table), (double)left / SECOND);
    else if (!table->in_grace && --owner->tables_in_grace == 0)
        backend_log(&owner->backend, DLOCK_LOG_INFO, "the grace period has ended");
}

bool tenure_observe(struct table *table, const redisReply *reply)
{
    struct span epoch = redis_span(redis_at(reply, REPLY_EPOCH));
    const char *flags = redis_text(redis_at(reply, REPLY_FLAGS));
    bool is_new = !span_is(epoch, table->epoch);
    struct span header = redis_span(redis_at(reply, REPLY_HEADER));
    if (!span_is(header, table->header)) {
        text_copy_valid(table->header, sizeof table->header, header);
        text_copy_valid(table->grace_cause, sizeof table->grace_cause,
                        redis_span(redis_at(reply, REPLY_CAUSE)));
    }
    table->server_time = redis_number(redis_at(reply, REPLY_NOW));
    observe_grace(table, redis_number(redis_at(reply, REPLY_GRACE)));
    if (strchr(flags, 'v'))
        tenure_renew_soon(table);
    if (!is_new)
        return false;

    /* The core's lease and its deadline stay: the grace period covers the holds until then. */
    bool first = !table->epoch[0];
    text_copy_valid(table->epoch, sizeof table->epoch, epoch);
    table->trouble.code = DLOCK_OK;
    if (!first) {
        tenure_begin(table);
        places_restart(table);
    }
    return true;
}

void tenure_extend(struct table *table)
{
    if (table->unclaimed == 0 && table->tenure.deadline > table->lease.deadline)
        lease_confirm(&table->lease, table->tenure.deadline);
}

int tenure_obstacle(struct table *table, dlock_error *error)
{
    struct redis_table *owner = table->owner;
    dlock_error why;
    struct redis_conn *conn = redis_primary(owner->topology, table->slot, &why);
    if (!conn)
        return error_copy(error, &why);
    if (table->trouble.code)
        return error_copy(error, &table->trouble);
    bool usable = table->tenure.opened && lease_valid(&table->lease);
    if (!usable && redis_poll_running(&table->poll) &&
        table_agenda(table)->now > table->polled.asked_at + backend_margin(&owner->backend) / 8)
        return redis_poll_explain(owner->topology, &table->poll, error);
    if (table->in_grace) {
        error_set(error, DLOCK_UNAVAILABLE,
                  "%s, so locks from before may be in use: granting in %.1f s, after this grace "
                  "period",
                  grace_reason(table), (double)grace_left(table) / SECOND);
        if (error)
            error->retry_after_ms = (uint32_t)(grace_left(table) / MILLISECOND);
        return DLOCK_UNAVAILABLE;
    }
    if (!usable && redis_poll_running(&table->poll))
        return redis_poll_explain(owner->topology, &table->poll, error);
    if (!usable)
        return error_set(error, DLOCK_UNAVAILABLE, "Redis at %s has not confirmed a lease yet",
                         redis_conn_name(conn));
    return DLOCK_OK;
}
