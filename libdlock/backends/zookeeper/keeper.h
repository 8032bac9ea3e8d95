/* The life of one libzookeeper handle. Resolving names and closing both block, so they happen on a
 * thread of their own. It outlives the back end if a session must stay open for its holds. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_KEEPER_H
#define DLOCK_BACKENDS_ZOOKEEPER_KEEPER_H

#include "backends/address.h"
#include "backends/zookeeper/library.h"

struct zk_keeper;

struct zk_keeper_hooks {
    watcher_fn watcher;
    void (*failed)(void *context, const dlock_error *cause); /* Within a turn. It keeps trying. */
    void (*gone)(void *context);                             /* The last call, outside a turn. */
};

/* Within a turn. NULL if there is no memory or thread for it. */
struct zk_keeper *zk_keeper_start(struct io *io, const struct address *address, int timeout_ms,
                                  const struct zk_keeper_hooks *hooks, void *context);

/* Within a turn. Makes the library connect afresh. The server that it was using or trying is passed
 * over until the next call, if there is another. */
void zk_keeper_move(struct zk_keeper *keeper);

/* Within a turn. Closes the handle after `delay_us`, which deletes the session's nodes. */
void zk_keeper_end(struct zk_keeper *keeper, uint64_t delay_us);

/* Takes a turn for one of the library's threads. False, with no turn, after zk_keeper_end. */
bool zk_keeper_enter(struct zk_keeper *keeper);
void zk_keeper_leave(struct zk_keeper *keeper);

#endif
