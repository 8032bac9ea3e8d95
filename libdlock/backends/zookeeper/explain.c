/* Outcomes in words: the cause, and what to do. */
#include "backends/zookeeper/internal.h"

int zk_explain(dlock_error *error, int refusal, const char *path)
{
    if (refusal == ZNOAUTH || refusal == ZINVALIDACL)
        return error_set(error, DLOCK_DENIED,
                         "ZooKeeper denies access: check the user and password in the URL, and the "
                         "ACL of %s",
                         path);
    if (refusal == ZNOCHILDRENFOREPHEMERALS)
        return error_set(error, DLOCK_INVALID,
                         "an ephemeral node cannot be a lock: choose another name than %s", path);
    if (refusal == ZNONODE)
        return error_set(error, DLOCK_UNAVAILABLE, "dlock's nodes were deleted, at or above %s",
                         path);
    return error_set(error, DLOCK_UNAVAILABLE,
                     "ZooKeeper refused a call (%s, %d): see its log, and any quota on %s",
                     zerror(refusal), refusal, path);
}

int zk_explain_ending(const struct zk_place *place, dlock_error *error)
{
    switch (place->ending) {
    case ZK_STAYS:
    case ZK_RELEASED:
        return DLOCK_OK;
    case ZK_BUSY:
        return error_set(error, DLOCK_BUSY, "someone else holds the lock, or waits for it");
    case ZK_VANISHED:
        return error_set(error, DLOCK_LOST, "its node on ZooKeeper was deleted, or taken over");
    case ZK_UNCLAIMABLE:
        return error_set(error, DLOCK_LOST,
                         "the hold could not be claimed back: it has ended, or was broken");
    case ZK_OTHER_PERMITS:
        return error_set(error, DLOCK_INVALID,
                         "others use this lock with a different number of permits: give every "
                         "caller the same");
    case ZK_OUT_OF_SEQUENCE:
        /* As a lost waiter it asks again, and then waits for the node to be made anew. */
        return error_set(error,
                         place->queue->zk->layout.kind == LAYOUT_OWN ? DLOCK_LOST : DLOCK_LIMIT,
                         "%s has used up ZooKeeper's 2^31 sequence numbers: delete that node when "
                         "nobody holds the lock",
                         place->queue->path);
    case ZK_OUT_OF_NUMBERS:
        return error_set(
            error, DLOCK_LIMIT,
            "ZooKeeper's epoch is past 2^23, too high for a token: use a new ensemble");
    case ZK_NO_SESSION:
        return error_copy(error, &place->session->trouble);
    case ZK_NO_ROOM:
        return error_set(error, DLOCK_LIMIT,
                         "no room for another lock in memory or in %d ZooKeeper sessions: hold "
                         "fewer, or shorten their names",
                         ZK_SESSIONS_MAX);
    case ZK_REFUSED:
        break;
    }
    return zk_explain(error, place->refusal, place->queue->path);
}
