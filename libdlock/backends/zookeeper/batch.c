/* The uncontended path: a name's node and its only child come and go together. Success proves that
 * nobody else is there, so an acquire needs no listing, and one multi serves many names. A name
 * that turns out to be contended fails the multi; the others in it then go one by one. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>

enum {
    BATCH_SIZE_MAX = 64, /* With the longest names and notes, that is under 1 MiB. */
    BATCHES_IN_FLIGHT_MAX = 2
};

#define DRAIN_POLL (100 * MILLISECOND)

struct batch {
    struct zk_session *session;
    size_t count;
    struct member {
        void *place; /* NULL once it is forgotten. */
        size_t first_step, end_step;
    } members[BATCH_SIZE_MAX];
};

static void on_drained(struct timer *timer)
{
    struct zk_queue *queue = container_of(timer, struct zk_queue, pause);
    queue->draining = false;
    zk_queue_wake(queue);
}

static void acquire_failed(struct zk_place *place, int code, bool first_step)
{
    struct zk_queue *queue = place->queue;
    struct agenda *agenda = zk_agenda(queue->zk);
    place->stage = ZK_NEW;
    if (code == ZNONODE && first_step && place->replaces_parent) {
        queue->parent = ZK_PARENT_ABSENT;
    } else if (code != ZNODEEXISTS && code != ZNOTEMPTY) {
        zk_place_refuse(place, code);
    } else {
        queue->parent = ZK_PARENT_SHARED;
        if (code == ZNOTEMPTY && place->entry->terms.try_only) {
            queue->owes_parent = true; /* So it lingers, and the next try is one round trip. */
            zk_place_drop(place, ZK_BUSY);
        } else if (code == ZNOTEMPTY) {
            queue->draining = true;
            timer_start(agenda, &queue->pause, agenda->now + DRAIN_POLL, on_drained);
        }
    }
}

static void acquired(struct zk_place *place, const struct zk_reply *reply, bool to_blame,
                     bool first_step)
{
    struct zk_queue *queue = place->queue;
    if (reply->interrupted) {
        place->stage = ZK_UNKNOWN;
        queue->owes_parent = true;
    } else if (to_blame) {
        acquire_failed(place, reply->code, first_step);
    } else if (reply->code) {
        place->stage = ZK_NEW;
    } else {
        queue->parent = ZK_PARENT_OURS;
        queue->owes_parent = true;
        queue->exhausted = queue->draining = false;
        zk_place_seat(place, &place->seat, reply->stat->mzxid);
        if (place->ending == ZK_STAYS)
            zk_place_grant(place);
    }
}

static void released(struct zk_place *place, const struct zk_reply *reply)
{
    if (reply->code == ZOK) {
        zk_place_drop(place, ZK_RELEASED);
        return;
    }
    /* Its plain delete will find out why. */
    place->unsure |= reply->interrupted;
    place->queue->parent = ZK_PARENT_SHARED;
    place->queue->owes_parent = true;
}

static void on_batch(void *subject, const struct zk_reply *reply)
{
    struct batch *batch = subject;
    batch->session->batches--;
    zk_flush_soon(batch->session->zk);
    for (const struct member *member = batch->members; member < batch->members + batch->count;
         member++) {
        struct zk_place *place = member->place;
        if (!place)
            continue;
        bool to_blame = reply->code && reply->failed_step >= member->first_step &&
                        reply->failed_step < member->end_step;
        zk_place_answered(place);
        place->alone = reply->code != ZOK;
        if (place->stage == ZK_CREATING)
            acquired(place, reply, to_blame, reply->failed_step == member->first_step);
        else
            released(place, reply);
    }
    free(batch);
}

/* Deleting the name's node succeeds only if it is empty. That is all an exclusive try needs to
 * know, and it starts the sequence numbers afresh. */
static void add_steps(struct zk_multi *multi, const struct zk_place *place, bool *has_stat)
{
    const char *parent = place->queue->path;
    char path[ZK_PATH_SIZE];
    char text[ZK_RECORD_SIZE];
    zk_place_path(path, place);
    if (place->stage != ZK_CREATING) {
        zk_multi_delete(multi, path, place->version);
        zk_multi_delete(multi, parent, -1);
        return;
    }
    if (place->replaces_parent)
        zk_multi_delete(multi, parent, -1);
    zk_multi_create(multi, parent, span_of(""), ZOO_PERSISTENT);
    zk_multi_create(multi, path, zk_place_record(place, text), ZOO_EPHEMERAL);
    /* In a multi, only a set reports the transaction's zxid. */
    if (!*has_stat)
        zk_multi_set(multi, parent, span_of(""), -1);
    *has_stat = true;
}

static void send_batch(struct zk_session *session, struct list *places)
{
    struct batch *batch = malloc(sizeof *batch);
    struct zk_multi multi = {0};
    bool has_stat = false;
    if (!batch) {
        zk_link_out_of_memory(session->link);
        while (list_pop(places))
            ;
        return;
    }
    batch->session = session;
    for (batch->count = 0; batch->count < BATCH_SIZE_MAX && !list_empty(places); batch->count++) {
        struct zk_place *place = container_of(list_pop(places), struct zk_place, in_chores);
        struct member *member = &batch->members[batch->count];
        *member = (struct member){.place = place, .first_step = multi.count};
        add_steps(&multi, place, &has_stat);
        member->end_step = multi.count;
        zk_place_called(place, &member->place);
    }
    session->batches++;
    if (!zk_multi_send(session->link, &multi, on_batch, batch))
        on_batch(batch, &(struct zk_reply){.code = ZSYSTEMERROR, .interrupted = true});
}

void zk_batch_add(struct zk_place *place)
{
    struct zk_queue *queue = place->queue;
    if (place->stage == ZK_CREATING) {
        place->replaces_parent = queue->parent != ZK_PARENT_ABSENT;
    } else {
        queue->parent = ZK_PARENT_ABSENT;
        queue->owes_parent = false;
    }
    place->busy = true;
    list_remove(&place->in_chores);
    if (place->alone || (place->stage == ZK_CREATING && place->replaces_parent)) {
        struct list only;
        list_init(&only);
        list_append(&only, &place->in_chores);
        send_batch(place->session, &only);
    } else {
        list_append(&place->session->gathered, &place->in_chores);
    }
}

void zk_batch_flush(struct zk_session *session)
{
    while (!list_empty(&session->gathered) && session->batches < BATCHES_IN_FLIGHT_MAX &&
           zk_session_ready(session))
        send_batch(session, &session->gathered);
}
