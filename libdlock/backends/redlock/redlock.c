#include "backends/redlock/redlock.h"

#include <stdio.h>
#include <string.h>

/* Vetting */

static int reject(struct voter *voter, const struct redis_conn *conn, const char *fault,
                  dlock_error *error)
{
    voter->misfit = true;
    return error_set(error, DLOCK_INVALID,
                     "Redis at %s %s, but Redlock needs independent primaries: give it others",
                     redis_conn_name(conn), fault);
}

int redlock_vet_connection(struct voter *voter, const struct redis_conn *conn, dlock_error *error)
{
    if (!keys_by_majority(voter->keys) || !redis_conn_hello(conn)->cluster)
        return DLOCK_OK;
    return reject(voter, conn, "is part of a Cluster", error);
}

void redlock_note_unreachable(struct voter *voter, const dlock_error *why)
{
    voter->misfit = keys_by_majority(voter->keys) && why->code == DLOCK_INVALID;
    if (voter->misfit)
        voter->trouble = *why;
}

static const struct voter *find_double(const struct voter *voter, const char *run_id)
{
    for (size_t i = 0; i < voter->keys->voter_count; i++) {
        const struct voter *other = &voter->keys->voters[i];
        if (other != voter && strcmp(other->run_id, run_id) == 0)
            return other;
    }
    return NULL;
}

/* A restarted server forgets whose locks it had, but the others know the longest lease in use. */
static void note_longest_lease(struct keys *keys, uint64_t lease)
{
    if (lease < keys->longest_lease && keys_now(keys) < keys->longest_lease_until)
        return;
    keys->longest_lease = lease;
    keys->longest_lease_until = keys_now(keys) + lease;
}

static void note_uptime(struct voter *voter, const char *run_id, uint64_t seconds)
{
    uint64_t now = keys_now(voter->keys);
    uint64_t uptime = time_until(seconds * SECOND, SECOND); /* It reads up to a second high. */
    if (strcmp(voter->run_id, run_id) == 0)
        uptime = later(uptime, voter->uptime + now - voter->seen_at);
    text_copy_valid(voter->run_id, sizeof voter->run_id, span_of(run_id));
    voter->seen_at = now;
    voter->uptime = uptime;
}

int redlock_vet(struct voter *voter, const struct redis_conn *conn, const redisReply *reply,
                dlock_error *error)
{
    struct keys *keys = voter->keys;
    voter->misfit = false;
    if (keys->mode != MODE_REDLOCK)
        return DLOCK_OK;
    const char *run_id = redis_text(redis_at(reply, KEYS_RUN));
    if (span_is(redis_span(redis_at(reply, KEYS_STATUS)), "replica"))
        return reject(voter, conn, "is a replica", error);
    if (!run_id[0])
        return error_set(
            error, DLOCK_DENIED,
            "Redis at %s hides when it started, which Redlock must know: give the user "
            "the right +info, or accept double grants with failover=unsafe",
            redis_conn_name(conn));
    const struct voter *other = find_double(voter, run_id);
    if (other) {
        char fault[REDIS_HOST_SIZE + 32];
        (void)snprintf(fault, sizeof fault, "is the same server as %s:%u",
                       other->address.hosts[0].host, other->address.hosts[0].port);
        return reject(voter, conn, fault, error);
    }

    bool restarted = voter->run_id[0] && strcmp(voter->run_id, run_id) != 0;
    note_uptime(voter, run_id, redis_number(redis_at(reply, KEYS_UPTIME)));
    note_longest_lease(keys, redis_number(redis_at(reply, KEYS_LONGEST_LEASE)) * MILLISECOND);
    if (restarted)
        backend_log(&keys->backend, DLOCK_LOG_WARNING,
                    "Redis at %s has restarted, and counts towards new locks in %.1f s",
                    redis_conn_name(conn),
                    (double)time_until(redlock_quarantine_end(voter), keys_now(keys)) / SECOND);
    return DLOCK_OK;
}

int redlock_misfit(const struct keys *keys, dlock_error *error)
{
    for (size_t i = 0; i < keys->voter_count; i++)
        if (keys->voters[i].misfit && keys->voters[i].trouble.code)
            return error_copy(error, &keys->voters[i].trouble);
    return DLOCK_OK;
}

uint64_t redlock_quarantine_end(const struct voter *voter)
{
    const struct keys *keys = voter->keys;
    if (keys->mode != MODE_REDLOCK)
        return 0;
    uint64_t length = later(keys->address->max_lease_us, keys->longest_lease);
    return time_until(voter->seen_at + length, voter->uptime);
}

/* Explaining */

static int server_obstacle(struct voter *voter, dlock_error *error)
{
    int code = voter_obstacle(voter, NULL, error);
    uint64_t left = time_until(redlock_quarantine_end(voter), keys_now(voter->keys));
    if (code || left == 0)
        return code;
    error_set(error, DLOCK_UNAVAILABLE,
              "Redis at %s:%u has just started, so locks from before may be in use: it counts in "
              "%.1f s",
              voter->address.hosts[0].host, voter->address.hosts[0].port, (double)left / SECOND);
    error->retry_after_ms = (uint32_t)(left / MILLISECOND) + 1;
    return DLOCK_UNAVAILABLE;
}

int redlock_obstacle(struct keys *keys, dlock_error *error)
{
    if (redlock_misfit(keys, error))
        return error->code;
    size_t usable = 0;
    size_t starting = 0;
    size_t refusing = 0;
    dlock_error last_to_start = {0};
    dlock_error worst = {0};
    for (size_t i = 0; i < keys->voter_count; i++) {
        dlock_error why = {0};
        int code = server_obstacle(&keys->voters[i], &why);
        usable += code == DLOCK_OK;
        starting += why.retry_after_ms > 0;
        refusing += code != DLOCK_OK && code != DLOCK_UNAVAILABLE;
        if (why.retry_after_ms > last_to_start.retry_after_ms)
            last_to_start = why;
        if (code && !why.retry_after_ms && (!worst.code || worst.code == DLOCK_UNAVAILABLE))
            worst = why;
    }
    if (usable >= keys->majority)
        return DLOCK_OK;
    if (usable + starting >= keys->majority)
        return error_copy(error, &last_to_start);
    return error_set(error, refusing >= keys->majority ? worst.code : DLOCK_UNAVAILABLE,
                     "Redlock needs %zu of its %zu servers: %s", keys->majority, keys->voter_count,
                     worst.message);
}

void redlock_diagnose(struct keys *keys, struct query *query, bool evicts)
{
    dlock_error why;
    for (size_t i = 0; i < keys->voter_count; i++)
        if (server_obstacle(&keys->voters[i], &why))
            query_add_finding(
                query, keys->voters[i].misfit ? DLOCK_FINDING_PROBLEM : DLOCK_FINDING_WARNING, NULL,
                "%s", why.message);
    if (keys->mode == MODE_UNSAFE_REDLOCK)
        query_add_finding(query, DLOCK_FINDING_WARNING, "take failover=unsafe out of the URL",
                          "Redlock keeps P5; P1 to P3 hold only until a server restarts");
    else
        query_add_finding(query, evicts ? DLOCK_FINDING_WARNING : DLOCK_FINDING_OK, NULL,
                          "Redlock on %zu servers keeps P1, P2, P3 and P5%s; waiters are served in "
                          "no order, so P4 is only likely",
                          keys->voter_count, evicts ? " only until a key is evicted" : "");
}
