/* Deciding when a waiter holds the lock.
 *
 * Only this engine's first waiter for a name looks ahead, and one listing serves all the waiters
 * that it shows. The waiter watches the nearest contenders that block it, and one more: that one
 * leaves a turn earlier, so the roster is up to date by the time that the last one goes, and the
 * grant follows the notification with no further round trip. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>
#include <string.h>

/* Up to this many children, a listing is cheaper than asking after them one by one. */
enum { SHORT_ROSTER = 64 };

static struct zk_contender *find(struct zk_queue *queue, const struct zk_place *place)
{
    char path[ZK_PATH_SIZE];
    return zk_roster_find(queue->roster, &queue->zk->layout, zk_place_path(path, place));
}

static void judge(struct zk_queue *queue, const struct zk_session *session, int64_t as_of)
{
    const struct zk_roster *roster = queue->roster;
    const struct zk_contender *waiting = roster->contenders + zk_roster_holders(roster);
    const struct zk_contender *first_shared = roster->contenders;
    while (first_shared < roster->contenders + roster->count && !first_shared->seat.shared)
        first_shared++;

    list_each_safe(node, &queue->waiters) {
        struct zk_place *place = zk_place_in(node);
        const struct zk_contender *contender = find(queue, place);
        if (!contender) {
            /* Another session's server may simply be behind. */
            if (place->session == session || (place->number && place->number <= (uint64_t)as_of))
                zk_place_end(place, ZK_VANISHED);
        } else if (!place->judged) {
            place->judged = true;
            if (place->seat.shared && first_shared->seat.permits != place->seat.permits)
                zk_place_end(place, ZK_OTHER_PERMITS);
            else if (place->entry->terms.try_only && contender >= waiting)
                zk_place_end(place, ZK_BUSY);
        }
    }
}

static void on_listed(void *subject, const struct zk_reply *reply)
{
    struct zk_queue *queue = subject;
    struct zk_session *session = queue->listing;
    struct zk_roster *roster = NULL;
    queue->calls--;
    queue->listing = NULL;
    zk_queue_wake(queue);
    if (reply->code == ZOK || reply->code == ZNONODE) {
        roster = zk_roster_read(&queue->zk->layout, reply->children);
        if (!roster)
            zk_link_out_of_memory(session->link);
    } else if (!reply->interrupted) {
        list_each_safe(node, &queue->arrivals)
            if (zk_place_in(node)->stage == ZK_SOUGHT)
                zk_place_refuse(zk_place_in(node), reply->code);
        list_each(node, &queue->waiters) {
            zk_place_in(node)->refusal = reply->code;
            zk_place_end(zk_place_in(node), ZK_REFUSED);
        }
    }
    zk_join_locate(queue, roster);
    if (!roster) {
        queue->wants_listing = true;
        return;
    }
    free(queue->roster);
    queue->roster = roster;
    queue->outdated = false;
    queue->misses = 0;
    judge(queue, session, reply->stat ? reply->stat->pzxid : 0);

    /* Those that joined too late for it, and cannot wait for their turn to be judged. */
    queue->wants_listing = false;
    list_each(node, &queue->waiters) {
        const struct zk_place *place = zk_place_in(node);
        queue->wants_listing |= place->urgent && !place->judged && place->ending == ZK_STAYS;
    }
}

void zk_admit_list(struct zk_queue *queue, struct zk_session *session)
{
    if (queue->listing || !zk_list(session->link, queue->path, false, on_listed, queue))
        return;
    queue->calls++;
    queue->listing = session;
}

void zk_admit_changed(struct zk *zk, const char *path, bool deleted)
{
    struct zk_queue *queue = zk_queue_find(zk, zk_parent_of(path));
    if (!queue)
        return;
    /* A claim sets the node before it replaces it, so its watchers never hear of a deletion. */
    struct zk_contender *contender = zk_roster_find(queue->roster, &zk->layout, path);
    if (contender && deleted)
        contender->gone = queue->outdated = true;
    zk_queue_wake(queue);
}

static void on_blocker(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    if (reply->code == ZOK)
        return;
    zk_session_drop_watch(session, reply->path);
    struct zk_queue *queue = zk_queue_find(session->zk, zk_parent_of(reply->path));
    if (queue && reply->code == ZNONODE) {
        queue->misses++;
    } else if (queue && !reply->interrupted && !list_empty(&queue->waiters)) {
        zk_place_in(queue->waiters.next)->refusal = reply->code;
        zk_place_end(zk_place_in(queue->waiters.next), ZK_REFUSED);
    }
    zk_admit_changed(session->zk, reply->path, reply->code == ZNONODE);
}

/* What keeps a waiter out: while `count` of them remain, of any kind or only exclusive. */
struct obstruction {
    size_t count;
    bool exclusive_only;
};

static struct obstruction obstruction_of(const struct zk_roster *roster,
                                         const struct zk_contender *waiter)
{
    const struct zk_seat *seat = &waiter->seat;
    size_t ahead = 0;
    bool exclusive_ahead = false;
    for (const struct zk_contender *other = waiter; other > roster->contenders + roster->first;) {
        if ((--other)->gone)
            continue;
        ahead++;
        exclusive_ahead |= !other->seat.shared;
        if (!seat->shared || ahead == seat->permits)
            return (struct obstruction){.count = ahead};
        if (exclusive_ahead && !seat->permits)
            break;
    }
    return (struct obstruction){.count = exclusive_ahead, .exclusive_only = true};
}

static void watch_blockers(struct zk_queue *queue, struct zk_session *session,
                           const struct zk_contender *waiter, struct obstruction obstruction)
{
    const struct zk_roster *roster = queue->roster;
    /* Each one found gone widens the search, so a run of them takes few round trips. */
    size_t wanted = obstruction.count + 1 + queue->misses;
    for (const struct zk_contender *other = waiter;
         wanted && other > roster->contenders + roster->first;) {
        if ((--other)->gone || (obstruction.exclusive_only && other->seat.shared))
            continue;
        wanted--;
        char path[ZK_PATH_SIZE];
        if (zk_session_watches(session, zk_path(path, "%s/%s", queue->path, other->name)))
            continue;
        if (queue->listing || !zk_queue_may_send(queue, session))
            return;
        if (queue->outdated && (roster->count <= SHORT_ROSTER || queue->misses > SHORT_ROSTER)) {
            zk_admit_list(queue, session);
            return;
        }
        if (!zk_session_add_watch(session, path))
            return;
        zk_get(session->link, path, true, on_blocker, session);
    }
}

static void announce_waiters(struct zk_queue *queue)
{
    struct list *node = &queue->waiters;
    while (node->prev != &queue->waiters && !zk_place_in(node->prev)->announced)
        node = node->prev;
    for (; node != &queue->waiters; node = node->next) {
        struct zk_place *place = zk_place_in(node);
        place->announced = true;
        if (place->ending == ZK_STAYS && !place->entry->terms.try_only)
            entry_queued(place->entry);
    }
}

static void ask_for_listing(struct zk_queue *queue, struct zk_session *session)
{
    if (!queue->listing && zk_queue_may_send(queue, session))
        zk_admit_list(queue, session);
}

/* Returns whether the first waiter was granted. */
static bool admit_first(struct zk_queue *queue, struct zk_place *place)
{
    struct zk_contender *contender = place->judged ? find(queue, place) : NULL;
    if (!contender) {
        ask_for_listing(queue, place->session);
        return false;
    }
    struct zk_roster *roster = queue->roster;
    while (roster->contenders + roster->first < contender && roster->contenders[roster->first].gone)
        roster->first++;
    struct obstruction obstruction = obstruction_of(roster, contender);
    if (obstruction.count) {
        watch_blockers(queue, place->session, contender, obstruction);
        announce_waiters(queue);
        return false;
    }
    /* Curator's writer can become a reader by adding a node with its old number, ahead of us. */
    if (queue->outdated && queue->zk->layout.kind == LAYOUT_CURATOR) {
        ask_for_listing(queue, place->session);
        return false;
    }
    if (!place->number)
        return false;
    queue->misses = 0;
    zk_place_grant(place);
    return true;
}

void zk_admit(struct zk_queue *queue)
{
    while (!list_empty(&queue->waiters)) {
        struct zk_place *place = zk_place_in(queue->waiters.next);
        if (place->ending != ZK_STAYS) {
            zk_place_step_aside(place);
        } else if (!admit_first(queue, place)) {
            if (queue->wants_listing)
                ask_for_listing(queue, zk_place_in(queue->waiters.prev)->session);
            return;
        }
    }
    free(queue->roster);
    queue->roster = NULL;
    queue->permits_seen = 0;
    queue->wants_listing = false;
}
