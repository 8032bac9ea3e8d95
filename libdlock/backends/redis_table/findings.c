/* What a diagnosis says of the table: rights, lease settings, and which promises hold. */
#include "backends/redis_table/table.h"

enum { CLASS_LEASE, CLASS_MAX_LEASE, CLASS_MODE, CLASS_COUNT };

static double seconds(uint64_t us)
{
    return (double)us / SECOND;
}

static void judge_channels(struct redis_table *owner, struct query *query, bool may_publish)
{
    if (may_publish && !owner->tables->channel.refused)
        query_add_finding(query, DLOCK_FINDING_OK, NULL,
                          "the user has the rights that dlock needs");
    else
        query_add_finding(query, DLOCK_FINDING_WARNING,
                          "give the user its namespace's channels (as in &dlock:*) and the rights "
                          "+publish +subscribe +unsubscribe",
                          "the user may not use the channels %s:*, so waiters poll and wake late",
                          owner->site.address->namespace);
}

/* Returns whether any other engine has failover=unsafe. */
static bool judge_leases(struct redis_table *owner, struct query *query, const redisReply *answer)
{
    const struct address *address = owner->site.address;
    uint64_t max_lease = later(address->max_lease_us, address->lease_us);
    bool unsafe = false;
    query_add_finding(query, DLOCK_FINDING_OK, NULL,
                      "lease=%gs: a dead host's locks are free within that time",
                      seconds(address->lease_us));
    for (size_t i = 1; i < redis_count(answer); i++) {
        const redisReply *class = redis_at(answer, i);
        uint64_t lease = redis_number(redis_at(class, CLASS_LEASE));
        uint64_t most = redis_number(redis_at(class, CLASS_MAX_LEASE));
        unsafe |= span_is(redis_span(redis_at(class, CLASS_MODE)), "u");
        if (owner->polls && span_is(redis_span(redis_at(class, CLASS_MODE)), "s"))
            query_add_finding(query, DLOCK_FINDING_WARNING, "give every host the sentinels' URL",
                              "another host goes straight to the primary, and would go on trusting "
                              "it after a failover");
        if (lease > max_lease || address->lease_us > most)
            query_add_finding(query, DLOCK_FINDING_PROBLEM,
                              "use the same settings, or first raise max_lease= everywhere",
                              "others use lease=%gs and max_lease=%gs, so this URL gets no locks",
                              seconds(lease), seconds(most));
    }
    if (query->grace_ms)
        query_add_finding(
            query, DLOCK_FINDING_WARNING, "wait for it to end",
            "a grace period runs for another %.1f s, and nothing is granted until then",
            query->grace_ms / 1000.0);
    return unsafe;
}

static void state_promises(struct redis_table *owner, struct query *query, bool others_unsafe,
                           bool evicts)
{
    const struct address *address = owner->site.address;
    if (address->unsafe_failover || others_unsafe) {
        query_add_finding(query, DLOCK_FINDING_WARNING, "take failover=unsafe out of every URL",
                          "%s failover=unsafe: P4 and P5 hold, but P1, P2 and P3 only until Redis "
                          "restarts or fails over, when a lock can get two holders",
                          address->unsafe_failover ? "this URL has" : "another host uses");
        return;
    }
    query_add_finding(
        query, DLOCK_FINDING_OK, NULL,
        "P1 exclusion, P2 fencing, P3 notice, P4 progress and P5 no litter hold, also "
        "through a restart%s or failover, which pauses new grants for %gs",
        evicts ? ", eviction" : "", seconds(later(address->max_lease_us, address->lease_us)));
    if (!owner->polls)
        query_add_finding(
            query, DLOCK_FINDING_OK, NULL,
            "one address: if it can move to another server, the old primary must stop "
            "taking writes first");
}

void findings_add(struct redis_table *owner, struct query *query, const redisReply *answer,
                  bool evicts)
{
    redis_topology_diagnose(owner->topology, query);
    judge_channels(owner, query, redis_number(redis_at(answer, 0)) > 0);
    bool others_unsafe = judge_leases(owner, query, answer);
    for (size_t i = 0; i < owner->table_count; i++) {
        struct table *table = &owner->tables[i];
        dlock_error why;
        /* A lease that is only being set up is no problem. */
        bool settled = table->trouble.code || !redis_primary(owner->topology, table->slot, NULL) ||
                       (redis_poll_running(&table->poll) &&
                        table_agenda(table)->now > table->polled.asked_at + 100 * MILLISECOND);
        if (settled && tenure_obstacle(table, &why) && !why.retry_after_ms) {
            query_add_finding(query, DLOCK_FINDING_PROBLEM, NULL, "%s", why.message);
            break;
        }
    }
    state_promises(owner, query, others_unsafe, evicts);
}
