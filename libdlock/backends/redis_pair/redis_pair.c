#include "backends/redis_pair/redis_pair.h"

#include "backends/redis_keys/redis_keys.h"
#include "backends/redis_pair/pair.h"
#include "backends/redis_table/redis_table.h"
#include "core/query.h"
#include "core/report.h"

#include <stdlib.h>

struct joint_lease {
    struct lease lease;
    struct lease *of_table;
};

/* A query on its way from the table to the keys. */
struct relay {
    struct query query;
    struct query *asked;
    struct pair *pair;
};

/* Leases */

static struct joint_lease *joint_of(struct list *node)
{
    return container_of(node, struct joint_lease, lease.link);
}

static void extend(struct pair *pair, struct joint_lease *joint)
{
    const struct lease *of_keys =
        container_of(pair->sides[SIDE_KEY]->leases.next, struct lease, link);
    lease_confirm(&joint->lease, earlier(of_keys->deadline, joint->of_table->deadline));
}

struct lease *pair_lease(struct pair *pair, struct lease *of_table)
{
    list_each(node, &pair->backend.leases)
        if (joint_of(node)->of_table == of_table)
            return &joint_of(node)->lease;
    struct joint_lease *joint = malloc(sizeof *joint);
    if (!joint)
        return NULL;
    joint->of_table = of_table;
    lease_init(&joint->lease, &pair->backend);
    extend(pair, joint);
    return &joint->lease;
}

static void on_extended(struct lease *lease)
{
    struct pair *pair = lease->backend->owner;
    pair->backend.reached = true;
    if (lease->backend == pair->sides[SIDE_TABLE])
        pair_lease(pair, lease);
    list_each(node, &pair->backend.leases)
        extend(pair, joint_of(node));
}

static void on_expired(struct lease *lease, const dlock_error *cause)
{
    struct pair *pair = lease->backend->owner;
    list_each(node, &pair->backend.leases) {
        struct joint_lease *joint = joint_of(node);
        if (joint->lease.deadline &&
            (joint->of_table == lease || lease->backend == pair->sides[SIDE_KEY]))
            lease_lose(&joint->lease, cause);
    }
}

/* Each side renews its own. */
static void renew(struct backend *backend, struct lease *lease)
{
}

static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    pair_of(backend)->free_at = later(pair_of(backend)->free_at, free_at);
}

/* Queries */

static void on_keys_answered(struct query *query, const dlock_error *failure)
{
    struct relay *relay = container_of(query, struct relay, query);
    struct query *asked = relay->asked;
    asked->broken = query->broken;
    asked->grace_ms = query->grace_ms;
    free(relay);
    query_finish(asked, failure);
}

/* A holder that has yet to migrate has only a key. */
static void on_table_answered(struct query *query, const dlock_error *failure)
{
    struct backend *keys = container_of(query, struct relay, query)->pair->sides[SIDE_KEY];
    bool found = query->kind == QUERY_REVOKE ? query->broken > 0 : query->report->last_lock != NULL;
    if (failure || found) {
        on_keys_answered(query, failure);
        return;
    }
    query->finish = on_keys_answered;
    keys->ops->query(keys, query);
}

static void query(struct backend *backend, struct query *asked)
{
    struct backend *table = pair_of(backend)->sides[SIDE_TABLE];
    struct relay *relay = asked->kind == QUERY_LIST ? NULL : malloc(sizeof *relay);
    if (relay) {
        *relay = (struct relay){*asked, asked, pair_of(backend)};
        relay->query.finish = on_table_answered;
    }
    table->ops->query(table, relay ? &relay->query : asked);
}

/* The rest of the interface */

static int check(struct backend *backend, const char *name, const struct terms *terms,
                 dlock_error *error)
{
    struct backend *keys = pair_of(backend)->sides[SIDE_KEY];
    return keys->ops->check(keys, name, terms, error);
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    struct backend *keys = pair_of(backend)->sides[SIDE_KEY];
    struct backend *table = pair_of(backend)->sides[SIDE_TABLE];
    backend->reached |= keys->reached || table->reached;
    int code = table->ops->obstacle(table, name, error);
    return code ? code : keys->ops->obstacle(keys, name, error);
}

static void stop(struct backend *backend)
{
    struct pair *pair = pair_of(backend);
    for (enum side side = SIDE_KEY; side < SIDES; side++)
        pair->sides[side]->ops->stop(pair->sides[side]);
}

static void on_stopped(struct backend *side)
{
    struct pair *pair = side->owner;
    if (--pair->running == 0)
        backend_stopped(&pair->backend);
}

/* Nothing is watched, since a key's holder can change without a word. */
static void on_changed(struct backend *side, const char *name)
{
}

/* The table goes first: it may pass its last queries on to the keys. */
static void destroy(struct backend *backend)
{
    struct pair *pair = pair_of(backend);
    twins_discard(pair);
    for (size_t side = SIDES; side-- > 0;)
        if (pair->sides[side])
            pair->sides[side]->ops->destroy(pair->sides[side]);
    list_each_safe(node, &backend->leases) {
        lease_destroy(&joint_of(node)->lease);
        free(joint_of(node));
    }
    task_cancel(&pair->introduction);
    shortage_end(&pair->shortage);
    free(pair);
}

static const struct backend_ops ops = {
    .entry_size = sizeof(struct twin *),
    .check = check,
    .request = twin_request,
    .claim = twin_claim,
    .release = twin_release,
    .describe = twin_describe,
    .renew = renew,
    .abandon = abandon,
    .forget = twin_forget,
    .query = query,
    .obstacle = obstacle,
    .stop = stop,
    .destroy = destroy,
};

static const struct backend_events events = {
    .queued = twin_on_queued,
    .granted = twin_on_granted,
    .revoked = twin_on_revoked,
    .closed = twin_on_closed,
    .info = twin_info,
    .extended = on_extended,
    .expired = on_expired,
    .changed = on_changed,
    .stopped = on_stopped,
};

/* The pair learns its label after it has opened, and this runs before the sides' first tasks. */
static void introduce(struct task *task)
{
    struct pair *pair = container_of(task, struct pair, introduction);
    for (enum side side = SIDE_KEY; side < SIDES; side++) {
        pair->sides[side]->events = &events;
        pair->sides[side]->owner = pair;
        pair->sides[side]->label = pair->backend.label;
        pair->sides[side]->stats = pair->backend.stats;
    }
}

int redis_pair_open(struct backend **backend, struct io *io, const struct address *address,
                    dlock_error *error)
{
    struct pair *pair = calloc(1, sizeof *pair);
    if (!pair)
        return error_no_memory(error);
    backend_init(&pair->backend, &ops, io_world(io), address->lease_us);
    list_init(&pair->orphans);
    shortage_init(&pair->shortage, &pair->backend);
    pair->running = SIDES;
    task_defer(&io_world(io)->agenda, &pair->introduction, introduce);
    int code = redis_keys_open(&pair->sides[SIDE_KEY], io, address, error);
    if (code || (code = redis_table_open(&pair->sides[SIDE_TABLE], io, address, error))) {
        destroy(&pair->backend);
        return code;
    }
    *backend = &pair->backend;
    return DLOCK_OK;
}
