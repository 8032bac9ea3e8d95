/* A name's queue from first use to last, and the task that does whatever has become due. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>
#include <string.h>

/* How long a contended name's node is kept, since it will likely be wanted again. */
#define LINGER SECOND

struct zk_queue *zk_queue_find(const struct zk *zk, struct span path)
{
    struct map_node *node = map_find(&zk->queues, path.bytes, path.size);
    return node ? container_of(node, struct zk_queue, in_map) : NULL;
}

struct zk_queue *zk_queue_of(struct zk *zk, const char *name)
{
    char path[ZK_PATH_SIZE];
    struct span key = span_of(zk_lock_path(path, &zk->layout, name));
    struct zk_queue *queue = zk_queue_find(zk, key);
    if (queue)
        return queue;
    queue = calloc(1, sizeof *queue + key.size + 1);
    if (!queue ||
        !map_add(&zk->queues, &queue->in_map, memcpy(queue->path, path, key.size), key.size)) {
        free(queue);
        return NULL;
    }
    queue->zk = zk;
    list_init(&queue->arrivals);
    list_init(&queue->waiters);
    list_init(&queue->others);
    list_init(&queue->chores);
    list_init(&queue->leaving);
    return queue;
}

void zk_queue_free(struct zk_queue *queue)
{
    timer_stop(zk_agenda(queue->zk), &queue->pause);
    list_remove(&queue->in_due);
    map_remove(&queue->zk->queues, &queue->in_map);
    free(queue->roster);
    free(queue);
}

void zk_queue_wake(struct zk_queue *queue)
{
    list_remove(&queue->in_due);
    list_append(&queue->zk->due, &queue->in_due);
    zk_flush_soon(queue->zk);
}

void zk_queues_wake(struct zk *zk, bool distrust)
{
    for (struct map_node *node = map_first(&zk->queues); node; node = map_next(node)) {
        struct zk_queue *queue = container_of(node, struct zk_queue, in_map);
        queue->wants_listing |= distrust && !list_empty(&queue->waiters);
        if (!list_empty(&queue->waiters) || !list_empty(&queue->arrivals))
            zk_queue_wake(queue);
    }
}

bool zk_queue_may_send(struct zk_queue *queue, struct zk_session *session)
{
    if (zk_session_has_room(session))
        return true;
    if (!list_linked(&queue->in_due))
        list_append(&session->parked, &queue->in_due);
    return false;
}

bool zk_queue_is_idle(const struct zk_queue *queue)
{
    return list_empty(&queue->arrivals) && list_empty(&queue->waiters) &&
           list_empty(&queue->others) && queue->calls == 0;
}

bool zk_queue_has_one_place(const struct zk_queue *queue)
{
    return list_empty(&queue->arrivals) && list_empty(&queue->waiters) &&
           !list_empty(&queue->others) && queue->others.next == queue->others.prev;
}

static void on_parent_deleted(void *subject, const struct zk_reply *reply)
{
    struct zk_queue *queue = subject;
    queue->calls--;
    queue->owes_parent |= reply->interrupted;
    zk_queue_wake(queue);
}

/* If the node is not empty, those who are in it will try in their turn. */
static void on_lingered(struct timer *timer)
{
    struct zk_queue *queue = container_of(timer, struct zk_queue, pause);
    struct zk_session *session = queue->zk->sessions[0];
    if (zk_queue_is_idle(queue) && zk_session_has_room(session) &&
        zk_delete(session->link, queue->path, -1, on_parent_deleted, queue)) {
        queue->calls++;
        queue->owes_parent = false;
        queue->parent = ZK_PARENT_ABSENT;
    } else {
        zk_queue_wake(queue);
    }
}

/* Most holds are never contended, and a queue would be most of their memory. The place gets one
 * again when it has something to do; until then it is to this engine as another host's would be. */
static void let_go_of_lone_holder(struct zk_queue *queue)
{
    if (queue->parent != ZK_PARENT_OURS || !zk_queue_has_one_place(queue))
        return;
    struct zk_place *place = zk_place_in(queue->others.next);
    if (place->stage == ZK_HELD && place->ending == ZK_STAYS && !place->busy &&
        !list_linked(&place->in_chores)) {
        list_remove(&place->in_queue);
        place->queue = NULL;
        queue->parent = ZK_PARENT_ABSENT;
        queue->owes_parent = false;
    }
}

static void advance(struct zk_queue *queue)
{
    while (!list_empty(&queue->chores))
        if (!zk_place_work(container_of(queue->chores.next, struct zk_place, in_chores)))
            break;
    zk_join(queue);
    zk_admit(queue);
    let_go_of_lone_holder(queue);
    if (!zk_queue_is_idle(queue))
        return;
    struct agenda *agenda = zk_agenda(queue->zk);
    queue->draining = false;
    if (queue->owes_parent)
        timer_start(agenda, &queue->pause, agenda->now + LINGER, on_lingered);
    else
        zk_queue_free(queue);
}

static struct zk_queue *next_due(struct zk *zk)
{
    struct list *node = list_pop(&zk->due);
    for (size_t i = 0; !node && i < zk->session_count; i++)
        if (zk_session_has_room(zk->sessions[i]))
            node = list_pop(&zk->sessions[i]->parked);
    return node ? container_of(node, struct zk_queue, in_due) : NULL;
}

static void flush(struct task *task)
{
    struct zk *zk = container_of(task, struct zk, flush);
    while (!list_empty(&zk->unseated))
        zk_place_work(zk_place_in(zk->unseated.next));
    for (struct zk_queue *queue; (queue = next_due(zk));)
        advance(queue);
    for (size_t i = 0; i < zk->session_count; i++)
        zk_batch_flush(zk->sessions[i]);
    zk_watches_flush(zk);
}

void zk_flush_soon(struct zk *zk)
{
    task_defer(zk_agenda(zk), &zk->flush, flush);
}
