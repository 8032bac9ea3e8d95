/* Getting a node for each arrival, in the order of their requests, and exactly one. */
#include "backends/zookeeper/internal.h"

#include <string.h>

enum { ARRIVALS_IN_FLIGHT_MAX = 128 };

static void on_created(void *subject, const struct zk_reply *reply)
{
    struct zk_place *place = subject;
    struct zk_queue *queue = place->queue;
    const struct zk_layout *layout = &queue->zk->layout;
    struct zk_seat seat;
    zk_place_answered(place);
    if (reply->code == ZOK && zk_seat_read(&seat, layout, strrchr(reply->created, '/') + 1)) {
        zk_place_seat(place, &seat, layout->kind == LAYOUT_CURATOR ? 0 : reply->stat->czxid);
    } else if (reply->interrupted) {
        place->stage = ZK_UNKNOWN;
    } else if (reply->code != ZNONODE) {
        zk_place_refuse(place, reply->code);
    } else if (queue->parent_refusal) {
        zk_place_refuse(place, queue->parent_refusal);
    } else {
        place->stage = ZK_NEW;
        queue->parent = ZK_PARENT_ABSENT;
    }
}

static void on_parent_created(void *subject, const struct zk_reply *reply)
{
    struct zk_queue *queue = subject;
    queue->calls--;
    zk_queue_wake(queue);
    if (reply->interrupted)
        return;
    queue->parent_refusal =
        reply->code == ZNODEEXISTS || reply->code == ZNONODE ? ZOK : reply->code;
    if (reply->code == ZOK && queue->zk->layout.kind == LAYOUT_CURATOR)
        queue->owes_parent = true;
    /* An ancestor may be reaped just as it is needed, but not time after time. */
    queue->ancestor_misses = reply->code == ZNONODE ? queue->ancestor_misses + 1 : 0;
    if (queue->ancestor_misses > 4)
        queue->parent_refusal = ZNOAUTH;
}

/* As the layout's own client would: kazoo's locks fail if their node is ever removed. */
static void create_foreign_parent(struct zk_queue *queue, struct zk_link *link)
{
    const struct zk_layout *layout = &queue->zk->layout;
    int mode = layout->kind == LAYOUT_CURATOR ? ZOO_CONTAINER : ZOO_PERSISTENT;
    if (queue->ancestor_misses)
        zk_create_ancestors(link, queue->path, strlen(layout->root), mode);
    if (zk_create(link, queue->path, span_of(""), mode, on_parent_created, queue))
        queue->calls++;
    queue->parent = ZK_PARENT_SHARED;
}

static void create_child(struct zk_place *place)
{
    struct zk_queue *queue = place->queue;
    const struct zk_layout *layout = &queue->zk->layout;
    struct zk_link *link = place->session->link;
    const char *id = place->entry->id;
    char path[ZK_PATH_SIZE];
    char text[ZK_RECORD_SIZE];
    struct span record = zk_place_record(place, text);
    if (queue->parent == ZK_PARENT_ABSENT)
        create_foreign_parent(queue, link);
    queue->parent = ZK_PARENT_SHARED;
    queue->owes_parent |= layout->kind == LAYOUT_OWN;

    zk_child_path(path, layout, queue->path, id, &place->seat, false);
    if (layout->kind == LAYOUT_CURATOR) {
        struct zk_multi multi = {0};
        zk_multi_create(&multi, path, record, ZOO_EPHEMERAL_SEQUENTIAL);
        zk_multi_create(&multi, zk_twin_path(path, queue->path, id, &place->seat, false), record,
                        ZOO_EPHEMERAL_SEQUENTIAL);
        zk_place_called(place, zk_multi_send(link, &multi, on_created, place));
    } else {
        zk_place_called(place,
                        zk_create(link, path, record, ZOO_EPHEMERAL_SEQUENTIAL, on_created, place));
    }
}

/* Whether a node of ours keeps the name's node in being, so that pipelined creates cannot fail for
 * want of it and be retried out of order. */
static bool is_anchored(const struct zk_queue *queue)
{
    if (list_empty(&queue->waiters))
        return !list_empty(&queue->others) && list_empty(&queue->leaving);
    return zk_place_in(queue->waiters.prev)->ending == ZK_STAYS;
}

/* A try must not find the name taken by what this engine had already given up. */
static bool follows_release(const struct zk_place *place)
{
    const struct list *leaving = &place->queue->leaving;
    return place->entry->terms.try_only && !list_empty(leaving) &&
           container_of(leaving->next, struct zk_place, in_leaving)->serial < place->serial;
}

/* Returns whether its create was sent. `ahead` is the session of the creates in flight, or NULL. */
static bool start(struct zk_place *place, const struct zk_session *ahead)
{
    struct zk_queue *queue = place->queue;
    bool with_parent =
        queue->zk->layout.kind == LAYOUT_OWN &&
        (queue->parent == ZK_PARENT_ABSENT || queue->exhausted || zk_place_is_exclusive_try(place));
    if (ahead && (with_parent || ahead != place->session || !is_anchored(queue)))
        return false;
    if (queue->exhausted && queue->draining && !place->entry->terms.try_only)
        return false;
    if (follows_release(place) || !zk_queue_may_send(queue, place->session))
        return false;
    place->stage = ZK_CREATING;
    place->undescribed = false;
    if (with_parent) {
        zk_batch_add(place);
        return false;
    }
    create_child(place);
    /* The first waiter will need a listing, so it goes in the same flight. */
    if (list_empty(&queue->waiters) && !queue->listing)
        zk_admit_list(queue, place->session);
    return true;
}

/* The id in a node's name tells whether an interrupted create took effect. The session has caught
 * up, and the server refuses whatever comes later from its old connection. */
static void seek(struct zk_queue *queue, struct zk_session *session)
{
    if (queue->listing || !zk_queue_may_send(queue, session))
        return;
    size_t count = 0;
    list_each(node, &queue->arrivals) {
        struct zk_place *place = zk_place_in(node);
        if (place->stage == ZK_UNKNOWN && place->session == session)
            place->stage = ZK_SOUGHT;
        if (++count == ARRIVALS_IN_FLIGHT_MAX)
            break;
    }
    zk_sync(session->link);
    zk_admit_list(queue, session);
}

void zk_join_locate(struct zk_queue *queue, struct zk_roster *roster)
{
    size_t count = 0;
    list_each_safe(node, &queue->arrivals) {
        struct zk_place *place = zk_place_in(node);
        if (++count > ARRIVALS_IN_FLIGHT_MAX)
            break;
        if (place->stage != ZK_SOUGHT)
            continue;
        const struct zk_contender *found = NULL;
        if (!roster)
            place->stage = ZK_UNKNOWN;
        else if ((found = zk_roster_find_id(roster, place->entry->id)))
            zk_place_seat(place, &found->seat, 0);
        else if (place->claimed)
            zk_place_drop(place, ZK_UNCLAIMABLE);
        else
            place->stage = ZK_NEW;
        zk_place_wake(place);
    }
}

void zk_join(struct zk_queue *queue)
{
    const struct zk_session *ahead = NULL;
    size_t count = 0;
    list_each_safe(node, &queue->arrivals) {
        struct zk_place *place = zk_place_in(node);
        if (++count > ARRIVALS_IN_FLIGHT_MAX || place->stage == ZK_SOUGHT)
            return;
        if (place->stage == ZK_CREATING) {
            ahead = place->session;
        } else if (place->session->refused && (place->stage == ZK_NEW || place->claimed)) {
            zk_place_drop(place, ZK_NO_SESSION);
        } else if (place->stage == ZK_UNKNOWN) {
            seek(queue, place->session);
            return;
        } else if (place->ending == ZK_STAYS) {
            if (!start(place, ahead))
                return;
            ahead = place->session;
        }
    }
}
