/* The primary for a key, behind a single address, Sentinel or a Cluster. It finds the servers,
 * keeps a connection to each, follows failovers and resharding, and logs what changes.
 *
 * Connections belong to the topology. Look one up for each batch and do not keep it: commands in
 * flight on one that is retired end with NULL. No function here calls back before it returns. */
#ifndef DLOCK_BACKENDS_REDIS_TOPOLOGY_H
#define DLOCK_BACKENDS_REDIS_TOPOLOGY_H

#include "backends/redis/subscriber.h"

/* Unknown until a server has answered; it never changes afterwards. */
enum redis_shape { REDIS_UNKNOWN, REDIS_SINGLE, REDIS_SENTINEL, REDIS_CLUSTER };

struct redis_topology;
struct query;

/* `changed` is called when a lookup may give another answer than before: send what was waiting.
 * NULL if out of memory. */
struct redis_topology *redis_topology_open(const struct redis_site *site,
                                           void (*changed)(void *context), void *context);

/* No further callback, not even for commands in flight. Not from inside one. Takes NULL. */
void redis_topology_close(struct redis_topology *topology);

enum redis_shape redis_topology_shape(const struct redis_topology *topology);

/* A ready connection to the slot's primary, or NULL and why not (`why` may be NULL). Outside a
 * Cluster the slot is ignored. */
struct redis_conn *redis_primary(struct redis_topology *topology, unsigned slot, dlock_error *why);

/* A ready connection to the node that the slot's last ASK named, or NULL. It has sent ASKING there,
 * so send exactly one command next. */
struct redis_conn *redis_importer(struct redis_topology *topology, unsigned slot);

enum redis_detour {
    REDIS_NO_DETOUR, /* The error is the caller's own: see redis_explain. */
    REDIS_MOVED,     /* It did not run. Send it to redis_primary again. */
    REDIS_ASK,       /* It did not run. Send it to redis_importer. */
    REDIS_LATER      /* It did not run: TRYAGAIN, CLUSTERDOWN, LOADING, BUSY, READONLY and the like.
                      * Send it to redis_primary after a pause. */
};

/* Give it every error reply to a command for `slot`, from inside the reply's callback. */
enum redis_detour redis_detour(struct redis_topology *topology, struct redis_conn *from,
                               unsigned slot, const redisReply *reply);

/* It listens to the primary; in a Cluster, where messages reach every node, to any of them. */
struct redis_subscriber *redis_topology_subscriber(struct redis_topology *topology);

/* Asks all sentinels, or all primaries, who serves a slot. Lives inside its owner, who fills in the
 * first three fields and zeroes the rest. Polls of one turn share their questions. */
struct redis_poll {
    unsigned slot;
    /* The primary may have just replaced another, which would vote for itself: ask for so many
     * votes that the other cannot have a majority too. */
    bool newcomer;
    /* A majority, each asked after the poll began, agrees on this primary and its configuration
     * epoch, the `reign`. The connection is ready. */
    void (*named)(struct redis_poll *poll, struct redis_conn *primary, uint64_t reign);

    struct list link;
    uint64_t round;
};

/* Starts a poll, or starts it again. It goes on until it succeeds or is cancelled. Only under
 * Sentinel or Cluster. */
void redis_poll_start(struct redis_topology *topology, struct redis_poll *poll);

static inline bool redis_poll_running(const struct redis_poll *poll)
{
    return list_linked(&poll->link);
}

static inline void redis_poll_cancel(struct redis_poll *poll)
{
    list_remove(&poll->link);
}

/* Says why a running poll has not succeeded yet. */
int redis_poll_explain(struct redis_topology *topology, const struct redis_poll *poll,
                       dlock_error *why);

/* Adds findings on the shape and on each server that is out of reach. */
void redis_topology_diagnose(struct redis_topology *topology, struct query *query);

#endif
