/* A connection for published messages, which keeps its channels across reconnects and moves.
 * Messages can be lost, so a listener asks again whenever its channel becomes live, and polls while
 * it is not. */
#ifndef DLOCK_BACKENDS_REDIS_SUBSCRIBER_H
#define DLOCK_BACKENDS_REDIS_SUBSCRIBER_H

#include "backends/redis/conn.h"
#include "core/map.h"

struct redis_subscriber;

/* Lives inside its owner, who fills in the first three fields and zeroes the rest. */
struct redis_channel {
    struct span name;
    void (*heard)(struct redis_channel *channel, struct span message);
    void (*changed)(struct redis_channel *channel); /* `live` or `refused` has. */

    bool live;
    bool refused; /* The user has no right to it. */
    struct map_node node;
    struct list link; /* While its SUBSCRIBE is in flight. */
    uint64_t turn;
};

/* It connects once it has both a server and a channel. NULL if out of memory. */
struct redis_subscriber *redis_subscriber_open(const struct redis_site *site);

/* Forgets its channels, with no callback. Takes NULL. */
void redis_subscriber_close(struct redis_subscriber *subscriber);

/* Names the server to listen to, which it copies. Naming the same one again does nothing. */
void redis_subscriber_aim(struct redis_subscriber *subscriber, const struct io_endpoint *server);

/* One channel a name. False if out of memory. Neither calls back before it returns. */
bool redis_listen(struct redis_subscriber *subscriber, struct redis_channel *channel);
void redis_unlisten(struct redis_subscriber *subscriber, struct redis_channel *channel);

#endif
