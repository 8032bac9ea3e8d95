/* What one sentinel or Cluster node says about who serves each slot. */
#ifndef DLOCK_BACKENDS_REDIS_VIEW_H
#define DLOCK_BACKENDS_REDIS_VIEW_H

#include "backends/redis/conn.h"

struct owner {
    char host[REDIS_HOST_SIZE];
    uint16_t port;
    uint64_t epoch; /* Of its configuration: a failover always raises it. */
    bool is_speaker;
};

/* A zeroed view is empty. */
struct view {
    struct buffer owners, ranges;
    char speaker[41]; /* The id of a Cluster node. */
    bool votes;       /* It is a sentinel that knows a quorum, or a primary with slots. */
    size_t voters;    /* How many sentinels, or such primaries, it knows, with itself. */
};

/* These read the replies to SENTINEL MASTER and CLUSTER NODES into an empty view. False if the
 * reply is malformed or memory ran out. */
bool view_read_sentinel(struct view *view, const redisReply *reply);
bool view_read_cluster(struct view *view, struct span text, const struct io_endpoint *speaker);

/* Reads "host:port". An empty host stands for `same_host`. */
bool owner_read_address(struct owner *owner, struct span text, const char *same_host);
bool owner_equal(const struct owner *a, const struct owner *b);

/* NULL if nobody serves it. */
const struct owner *view_owner_of(const struct view *view, unsigned slot);

/* NULL past the last. */
const struct owner *view_owner_at(const struct view *view, size_t index);

bool view_equal(const struct view *a, const struct view *b);
void view_free(struct view *view);

#endif
