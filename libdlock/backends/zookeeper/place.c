/* One entry's node: reading, claiming, describing and deleting it, one call at a time.
 *
 * Every write names the version that it expects, and a node's version only rises, even when a claim
 * replaces the node. So a write of an earlier owner, however late, does nothing. */
#include "backends/zookeeper/internal.h"

#include <string.h>

enum { CLAIM_BYTES_MAX = 768 * 1024 };

static struct zk *zk_of(const struct zk_place *place)
{
    return container_of(place->entry->backend, struct zk, backend);
}

static bool has_twin(const struct zk_place *place)
{
    return zk_of(place)->layout.kind == LAYOUT_CURATOR;
}

char *zk_place_path(char *path, const struct zk_place *place)
{
    return zk_child_path(path, &zk_of(place)->layout, place->queue->path, place->entry->id,
                         &place->seat, true);
}

static char *twin_path(char *path, const struct zk_place *place)
{
    return zk_twin_path(path, place->queue->path, place->entry->id, &place->seat, true);
}

struct span zk_place_record(const struct zk_place *place, char text[ZK_RECORD_SIZE])
{
    struct zk_record record;
    record.attempt = place->claimed ? place->entry->attempt : 0;
    record.number = place->claimed ? place->number : 0;
    record.since_ms = place->since_ms;
    record.revoked[0] = '\0';
    record.info_size = entry_info(place->entry, record.info);
    return zk_record_write(&record, text);
}

void zk_place_open(struct zk *zk, struct entry *entry, bool claim)
{
    struct zk_place *place = entry->state;
    struct zk_queue *queue = zk_queue_of(zk, entry->name);
    place->entry = entry;
    place->seat = (struct zk_seat){.shared = entry->terms.shared, .permits = entry->terms.permits};
    if (queue) {
        char path[ZK_PATH_SIZE];
        place->queue = queue;
        place->path_bytes = (strlen(zk_place_path(path, place)) + 4) * (has_twin(place) ? 2 : 1);
        place->session = zk_session_choose(zk, place->path_bytes);
        zk_queue_wake(queue);
    }
    if (!queue || !place->session) {
        *place = (struct zk_place){.entry = entry, .stage = ZK_GONE, .ending = ZK_NO_ROOM};
        list_append(&zk->unseated, &place->in_queue);
        zk_flush_soon(zk);
        return;
    }
    place->session->path_bytes += place->path_bytes;
    lease_adopt(&place->session->lease, entry);
    place->serial = ++queue->serial;
    place->opened_at_s = zk_agenda(zk)->now / SECOND;
    place->claimed = claim;
    place->stage = claim ? ZK_UNKNOWN : ZK_NEW;
    list_append(&queue->arrivals, &place->in_queue);
}

void zk_place_forget(struct zk_place *place)
{
    if (place->call)
        *place->call = NULL;
    list_remove(&place->in_queue);
    list_remove(&place->in_chores);
    list_remove(&place->in_leaving);
    if (place->session)
        place->session->path_bytes -= place->path_bytes;
    if (place->queue)
        zk_queue_wake(place->queue);
}

/* Gives a lone holder a queue again. False if it has none even so: it is about to be closed. */
static bool has_queue(struct zk_place *place)
{
    if (place->queue || !place->session || !place->session->link)
        return place->queue != NULL;
    place->queue = zk_queue_of(zk_of(place), place->entry->name);
    if (!place->queue) {
        zk_link_out_of_memory(place->session->link);
        return false;
    }
    if (zk_queue_is_idle(place->queue) && !place->queue->owes_parent)
        place->queue->parent = ZK_PARENT_OURS;
    place->queue->owes_parent = true;
    zk_place_step_aside(place);
    return true;
}

void zk_place_wake(struct zk_place *place)
{
    if (!has_queue(place))
        return;
    if (!place->busy) {
        list_remove(&place->in_chores);
        list_append(&place->queue->chores, &place->in_chores);
    }
    zk_queue_wake(place->queue);
}

void zk_place_called(struct zk_place *place, void **call)
{
    list_remove(&place->in_chores);
    place->call = call;
    place->busy = true;
}

void zk_place_answered(struct zk_place *place)
{
    place->call = NULL;
    place->busy = false;
    zk_place_wake(place);
}

void zk_place_step_aside(struct zk_place *place)
{
    list_remove(&place->in_queue);
    list_append(&place->queue->others, &place->in_queue);
}

void zk_place_end(struct zk_place *place, enum zk_ending ending)
{
    if (place->ending != ZK_STAYS || !has_queue(place))
        return;
    place->ending = ending;
    place->serial = ++place->queue->serial;
    list_append(&place->queue->leaving, &place->in_leaving);
    zk_place_wake(place);
}

void zk_place_drop(struct zk_place *place, enum zk_ending ending)
{
    zk_place_end(place, ending);
    place->stage = ZK_GONE;
    zk_place_step_aside(place);
    zk_place_wake(place);
}

void zk_place_refuse(struct zk_place *place, int refusal)
{
    zk_place_drop(place, ZK_REFUSED);
    place->ending = ZK_REFUSED;
    place->refusal = refusal;
}

static void learn_number(struct zk_place *place, uint64_t number)
{
    place->number = number;
    if (number >= GRANT_NUMBER_LIMIT)
        zk_place_end(place, ZK_OUT_OF_NUMBERS);
}

void zk_place_seat(struct zk_place *place, const struct zk_seat *seat, uint64_t number)
{
    struct zk_queue *queue = place->queue;
    place->seat = *seat;
    place->must_read = number == 0;
    queue->owes_parent |= zk_of(place)->layout.kind == LAYOUT_OWN;
    zk_place_wake(place);
    if (place->claimed) {
        place->stage = ZK_CLAIMING;
        queue->parent = ZK_PARENT_SHARED;
        zk_place_step_aside(place);
        return;
    }

    place->stage = ZK_WAITING;
    list_remove(&place->in_queue);
    struct list *behind = &queue->waiters;
    while (behind->prev != &queue->waiters &&
           zk_place_in(behind->prev)->seat.sequence > seat->sequence)
        behind = behind->prev;
    list_append(behind, &place->in_queue);

    learn_number(place, number);
    if (seat->sequence >= ZK_SEQUENCE_LIMIT) {
        queue->exhausted = zk_of(place)->layout.kind == LAYOUT_OWN;
        zk_place_end(place, ZK_OUT_OF_SEQUENCE);
    }
    uint64_t permits = (uint64_t)seat->permits + 1;
    place->urgent =
        place->entry->terms.try_only || (seat->shared && queue->permits_seen != permits);
    queue->wants_listing |= place->urgent;
    if (seat->shared)
        queue->permits_seen = permits;
}

void zk_place_grant(struct zk_place *place)
{
    if (place->announced)
        place->since_ms = io_wall_us(zk_of(place)->io) / MILLISECOND;
    place->stage = ZK_HELD;
    zk_place_step_aside(place);
    if (place->revoked) { /* The reason was not kept. */
        place->must_read = true;
        zk_place_wake(place);
    }
    entry_granted(place->entry, place->number);
}

/* The node is not ours any more. */
static void lose(struct zk_place *place)
{
    enum zk_ending ending = place->stage == ZK_CLAIMING ? ZK_UNCLAIMABLE : ZK_VANISHED;
    if (place->stage == ZK_HELD && !place->unsure)
        place->ending = ZK_VANISHED;
    zk_place_drop(place, ending);
}

/* Handles what every call's failure means. Returns whether the call succeeded. */
static bool succeeded(struct zk_place *place, const struct zk_reply *reply)
{
    zk_place_answered(place);
    if (reply->interrupted || reply->code == ZBADVERSION)
        place->must_read = true;
    else if (reply->code == ZNONODE)
        lose(place);
    else if (reply->code)
        zk_place_refuse(place, reply->code);
    return reply->code == ZOK;
}

static void complete_claim(struct zk_place *place)
{
    if (place->ending == ZK_STAYS)
        zk_place_grant(place);
    else
        place->stage = ZK_HELD;
}

static void judge_claim(struct zk_place *place, const struct zk_record *record,
                        const struct Stat *stat)
{
    const struct entry *entry = place->entry;
    place->number = zk_record_number(record, stat);
    place->since_ms = zk_record_since_ms(record, stat);
    if (place->claim_sent && record->attempt == entry->attempt &&
        stat->ephemeralOwner == place->session->contact.id)
        complete_claim(place);
    else if (place->number != entry->number || place->revoked || record->attempt >= entry->attempt)
        lose(place);
}

static void on_read(void *subject, const struct zk_reply *reply)
{
    struct zk_place *place = subject;
    if (!succeeded(place, reply))
        return;
    struct zk_record record;
    zk_record_read(&record, reply->data);
    place->version = reply->stat->version;
    place->revoked = record.revoked[0] != '\0';
    if (place->stage == ZK_CLAIMING) {
        judge_claim(place, &record, reply->stat);
    } else if (reply->stat->ephemeralOwner != place->session->contact.id ||
               record.attempt != (place->claimed ? place->entry->attempt : 0)) {
        place->unsure = false;
        lose(place);
    } else if (place->stage == ZK_HELD && place->revoked && place->ending == ZK_STAYS) {
        entry_revoked(place->entry, record.revoked);
    } else if (!place->number) {
        learn_number(place, reply->stat->czxid);
    }
}

static void on_claimed(void *subject, const struct zk_reply *reply)
{
    struct zk_place *place = subject;
    if (!succeeded(place, reply))
        return;
    place->version = reply->stat->version;
    complete_claim(place);
}

/* An ephemeral node cannot change its owner, so it is made again under the same path, and set until
 * its version is above the old one's. The first set turns its watchers' event into a change. */
static void claim(struct zk_place *place)
{
    struct zk_session *session = place->session;
    if (session->lease.deadline + backend_margin(&zk_of(place)->backend) <
        place->entry->keep_until) {
        list_append(&session->postponed, &place->in_chores);
        if (!place->urgent)
            zk_session_renew(session);
        place->urgent = true;
        return;
    }
    if (place->version < 0 ||
        (uint64_t)place->version * (place->path_bytes + 20) > CLAIM_BYTES_MAX) {
        lose(place);
        return;
    }
    char path[ZK_PATH_SIZE];
    char text[ZK_RECORD_SIZE];
    struct span record = zk_place_record(place, text);
    struct zk_multi multi = {0};
    zk_multi_set(&multi, zk_place_path(path, place), span_of(""), place->version);
    zk_multi_delete(&multi, path, -1);
    zk_multi_create(&multi, path, span_of(""), ZOO_EPHEMERAL);
    for (int32_t version = 0; version <= place->version; version++)
        zk_multi_set(&multi, path, version == place->version ? record : span_of(""), -1);
    if (has_twin(place)) {
        zk_multi_delete(&multi, twin_path(path, place), -1);
        zk_multi_create(&multi, path, record, ZOO_EPHEMERAL);
    }
    place->claim_sent = true;
    zk_place_called(place, zk_multi_send(session->link, &multi, on_claimed, place));
}

static void on_described(void *subject, const struct zk_reply *reply)
{
    struct zk_place *place = subject;
    if (reply->code == ZOK)
        place->version = reply->stat->version;
    else if (reply->interrupted || reply->code == ZBADVERSION || reply->code == ZNONODE)
        place->must_read = place->undescribed = true;
    zk_place_answered(place);
}

/* A claim takes a step for each version that the node has had. So once it has had many, it gets
 * only eight more each time that its age doubles, and eight for being granted. */
static bool may_describe(const struct zk_place *place)
{
    int32_t excess = place->version - (place->stage == ZK_HELD ? 64 : 56);
    uint64_t age_s = zk_agenda(zk_of(place))->now / SECOND - place->opened_at_s;
    return excess < 0 || age_s >> earlier(excess / 8, 40) >= 16;
}

static void describe(struct zk_place *place)
{
    char path[ZK_PATH_SIZE];
    char text[ZK_RECORD_SIZE];
    if (!may_describe(place)) {
        list_append(&place->session->postponed, &place->in_chores);
        return;
    }
    place->undescribed = false;
    zk_place_called(place,
                    zk_set(place->session->link, zk_place_path(path, place),
                           zk_place_record(place, text), place->version, on_described, place));
}

static void on_deleted(void *subject, const struct zk_reply *reply)
{
    struct zk_place *place = subject;
    char path[ZK_PATH_SIZE];
    place->unsure |= reply->interrupted;
    if (!succeeded(place, reply))
        return;
    zk_admit_changed(zk_of(place), zk_place_path(path, place), true);
    zk_place_drop(place, ZK_RELEASED);
}

static void delete_node(struct zk_place *place)
{
    const struct zk_queue *queue = place->queue;
    struct zk_link *link = place->session->link;
    char path[ZK_PATH_SIZE];
    zk_place_step_aside(place);
    if (queue->parent == ZK_PARENT_OURS && zk_queue_has_one_place(queue)) {
        zk_batch_add(place);
    } else if (has_twin(place)) {
        struct zk_multi multi = {0};
        zk_multi_delete(&multi, zk_place_path(path, place), place->version);
        zk_multi_delete(&multi, twin_path(path, place), -1);
        zk_place_called(place, zk_multi_send(link, &multi, on_deleted, place));
    } else {
        zk_place_called(
            place, zk_delete(link, zk_place_path(path, place), place->version, on_deleted, place));
    }
}

static void close_place(struct zk_place *place)
{
    dlock_error outcome;
    int code = zk_explain_ending(place, &outcome);
    zk_place_forget(place);
    entry_closed(place->entry, code ? &outcome : NULL);
}

bool zk_place_work(struct zk_place *place)
{
    bool ending = place->ending != ZK_STAYS;
    if (place->stage == ZK_GONE || (place->stage == ZK_NEW && ending)) {
        close_place(place);
        return true;
    }
    bool outdated = place->undescribed && !place->revoked;
    bool has_chore = place->stage >= ZK_WAITING &&
                     (ending || outdated || place->must_read || place->stage == ZK_CLAIMING);
    if (has_chore && !zk_queue_may_send(place->queue, place->session))
        return false;
    list_remove(&place->in_chores);
    if (!has_chore)
        return true;

    struct zk_link *link = place->session->link;
    char path[ZK_PATH_SIZE];
    if (place->must_read) {
        place->must_read = false;
        zk_place_called(place, zk_get(link, zk_place_path(path, place), false, on_read, place));
    } else if (place->stage == ZK_CLAIMING) {
        claim(place);
    } else if (ending) {
        delete_node(place);
    } else {
        describe(place);
    }
    return true;
}
