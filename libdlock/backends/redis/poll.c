/* Servers are asked for their views in numbered rounds, and each node keeps its latest answer with
 * the round in which it was asked. A poll counts only answers to rounds that began after it did, so
 * it needs no memory of its own, and a slow minority delays nothing. */
#include "backends/redis/node.h"

#include <stdio.h>
#include <string.h>

/* Asking */

static void ask(struct node *node);

static bool has_views(const struct node *node)
{
    return node->purpose == REDIS_FOR_VOTES || node->topology->shape == REDIS_CLUSTER;
}

static void refuse(struct node *node, const redisReply *reply)
{
    const char *name = redis_conn_name(node->conn);
    dlock_error cause;
    if (strstr(redis_text(reply), "No such master"))
        error_set(&cause, DLOCK_INVALID,
                  "the sentinel at %s monitors no primary named \"%s\": correct the name at the "
                  "end of the URL (SENTINEL MASTERS lists them)",
                  name, node->topology->site->address->path);
    else
        redis_explain(reply, name, &cause);
    redis_conn_fail(node->conn, &cause);
}

static void on_sentinels(void *context, const redisReply *reply)
{
    struct node *node = context;
    for (size_t i = 0; i < redis_count(reply); i++) {
        struct view other = {0};
        if (view_read_sentinel(&other, redis_at(reply, i)))
            topology_node(node->topology, view_owner_at(&other, 0), REDIS_FOR_VOTES);
        view_free(&other);
    }
}

static void on_view(void *context, const redisReply *reply)
{
    struct node *node = context;
    struct redis_topology *topology = node->topology;
    const struct address *address = topology->site->address;
    bool sentinel = node->purpose == REDIS_FOR_VOTES;
    node->asking = false;
    if (!reply)
        return;
    struct view view = {0};
    if (sentinel ? !view_read_sentinel(&view, reply)
                 : !view_read_cluster(&view, redis_span(reply), redis_conn_endpoint(node->conn))) {
        view_free(&view);
        /* A primary that is loading or busy may still have commands of others in flight. */
        dlock_error cause;
        if (sentinel || redis_explain(reply, "", &cause) != DLOCK_UNAVAILABLE)
            refuse(node, reply);
        return;
    }
    bool changed = !view_equal(&view, &node->view);
    view_free(&node->view);
    node->view = view;
    node->view_round = node->asked_round;
    if (!sentinel)
        memcpy(node->id, view.speaker, sizeof node->id);
    else if (view.voters > address->host_count)
        redis_send_words(node->conn, (const char *[]){"SENTINEL", "SENTINELS", address->path, NULL},
                         on_sentinels, node);
    topology_take_view(topology, node, changed);
    poll_count_soon(topology);
    if (node->asked_round < topology->round)
        ask(node);
}

static void ask(struct node *node)
{
    if (!has_views(node) || node->asking || !redis_conn_ready(node->conn))
        return;
    const char *master[] = {"SENTINEL", "MASTER", node->topology->site->address->path, NULL};
    const char *nodes[] = {"CLUSTER", "NODES", NULL};
    node->asking = true;
    node->asked_round = node->topology->round;
    redis_send_words(node->conn, node->purpose == REDIS_FOR_VOTES ? master : nodes, on_view, node);
}

static void on_id(void *context, const redisReply *reply)
{
    struct node *node = context;
    if (redis_failed(reply)) {
        refuse(node, reply);
    } else if (reply && !span_is(redis_span(reply), node->id)) {
        node->view_round = 0; /* The last vote from this address was another sentinel's. */
        text_copy_valid(node->id, sizeof node->id, redis_span(reply));
    }
}

static void on_refresh(struct timer *timer);

static bool pressed(const struct redis_topology *topology)
{
    return topology->unsettled || !list_empty(&topology->polls);
}

/* While idle, a little more than a renewal apart, so that the polls of renewals make it needless.
 */
static void schedule_refresh(struct redis_topology *topology)
{
    struct backend *backend = topology->site->backend;
    uint64_t pause = backend->lease_us / 4;
    if (pressed(topology))
        pause = world_backoff(backend->world, topology->hurried_rounds, 50 * MILLISECOND,
                              earlier(backend->lease_us / 20, SECOND / 2));
    else
        topology->hurried_rounds = 0;
    timer_start(topology_agenda(topology), &topology->refresh, topology->round_at + pause,
                on_refresh);
}

static void start_round(struct task *task)
{
    struct redis_topology *topology = container_of(task, struct redis_topology, next_round);
    topology->round++;
    topology->round_at = topology_agenda(topology)->now;
    topology->unsettled = false;
    list_each(item, &topology->nodes)
        ask(node_of(item));
    schedule_refresh(topology);
}

static void on_refresh(struct timer *timer)
{
    struct redis_topology *topology = container_of(timer, struct redis_topology, refresh);
    struct agenda *agenda = topology_agenda(topology);
    if (pressed(topology))
        topology->hurried_rounds++;
    if (pressed(topology) ||
        agenda->now >= topology->round_at + topology->site->backend->lease_us / 4)
        task_defer(agenda, &topology->next_round, start_round);
    else
        schedule_refresh(topology);
}

void poll_greet(struct node *node)
{
    if (node->purpose == REDIS_FOR_VOTES)
        redis_send_words(node->conn, (const char *[]){"SENTINEL", "MYID", NULL}, on_id, node);
    ask(node);
    if (has_views(node) && !timer_running(&node->topology->refresh))
        schedule_refresh(node->topology);
}

void poll_hurry(struct redis_topology *topology)
{
    if (topology->unsettled || topology->shape == REDIS_UNKNOWN || topology->shape == REDIS_SINGLE)
        return;
    topology->unsettled = true;
    schedule_refresh(topology);
}

/* Counting */

static size_t votes_for(const struct redis_topology *topology, const struct owner *owner,
                        bool own_too)
{
    size_t votes = 0;
    list_each(item, &topology->nodes) {
        const struct owner *vote = node_of(item)->vote;
        votes += vote && (own_too || !vote->is_speaker) && owner_equal(vote, owner);
    }
    return votes;
}

static bool has_voted(const struct node *node)
{
    for (struct list *item = node->topology->nodes.next; item != &node->link; item = item->next)
        if (node_of(item)->vote && strcmp(node_of(item)->id, node->id) == 0)
            return true;
    return false;
}

struct tally {
    const struct owner *leader;
    size_t votes, voters;
    size_t voters_reported; /* By the URL and by this poll's answers. */
};

static struct tally count_votes(struct redis_topology *topology, const struct redis_poll *poll)
{
    struct tally tally = {0};
    if (topology->shape == REDIS_SENTINEL)
        tally.voters_reported = topology->site->address->host_count;
    list_each(item, &topology->nodes) {
        struct node *node = node_of(item);
        bool fresh = node->view.votes && node->view_round >= poll->round;
        node->vote = fresh && !has_voted(node) ? view_owner_of(&node->view, poll->slot) : NULL;
        if (fresh)
            tally.voters_reported = later(tally.voters_reported, node->view.voters);
    }
    tally.voters = later(tally.voters_reported, topology->sentinels_agreed);
    list_each(item, &topology->nodes) {
        const struct owner *vote = node_of(item)->vote;
        if (!vote || (tally.leader && owner_equal(vote, tally.leader)))
            continue;
        size_t votes = votes_for(topology, vote, true);
        if (votes > tally.votes) {
            tally.leader = vote;
            tally.votes = votes;
        }
    }
    return tally;
}

/* In a Cluster the old primary and the new each vote for themselves, so two majorities need not
 * share a voter. A newcomer must therefore leave too few of the others for its predecessor. */
static const struct owner *winner(struct redis_topology *topology, const struct redis_poll *poll)
{
    struct tally tally = count_votes(topology, poll);
    size_t majority = tally.voters / 2 + 1;
    if (tally.votes < majority)
        return NULL;
    size_t others_needed = earlier(tally.voters - majority + 1, tally.voters - 1);
    if (poll->newcomer && topology->shape == REDIS_CLUSTER &&
        votes_for(topology, tally.leader, false) < others_needed)
        return NULL;
    if (topology->shape == REDIS_SENTINEL)
        topology->sentinels_agreed = tally.voters_reported;
    return tally.leader;
}

static void count(struct task *task)
{
    struct redis_topology *topology = container_of(task, struct redis_topology, count);
    struct list uncounted;
    list_init(&uncounted);
    list_splice(&uncounted, &topology->polls);
    for (struct list *item; (item = list_pop(&uncounted));) {
        struct redis_poll *poll = container_of(item, struct redis_poll, link);
        const struct owner *owner = winner(topology, poll);
        struct node *node = owner ? topology_node(topology, owner, REDIS_FOR_DATA) : NULL;
        if (node && redis_conn_ready(node->conn))
            poll->named(poll, node->conn, owner->epoch);
        else
            list_append(&topology->polls, item);
    }
}

void poll_count_soon(struct redis_topology *topology)
{
    if (!list_empty(&topology->polls))
        task_defer(topology_agenda(topology), &topology->count, count);
}

const struct owner *poll_likeliest(struct redis_topology *topology, unsigned slot)
{
    bool any_connected = false;
    list_each(item, &topology->nodes)
        any_connected |= node_of(item)->view.voters && redis_conn_ready(node_of(item)->conn);
    list_each(item, &topology->nodes) {
        struct node *node = node_of(item);
        bool heeded = !any_connected || redis_conn_ready(node->conn);
        node->vote = heeded ? view_owner_of(&node->view, slot) : NULL;
    }
    const struct owner *best = NULL;
    list_each(item, &topology->nodes) {
        const struct owner *vote = node_of(item)->vote;
        if (vote && (!best || vote->epoch > best->epoch ||
                     (vote->epoch == best->epoch && !owner_equal(vote, best) &&
                      votes_for(topology, vote, true) > votes_for(topology, best, true))))
            best = vote;
    }
    return best;
}

void redis_poll_start(struct redis_topology *topology, struct redis_poll *poll)
{
    list_remove(&poll->link);
    list_append(&topology->polls, &poll->link);
    poll->round = topology->round + 1;
    task_defer(topology_agenda(topology), &topology->next_round, start_round);
}

int redis_poll_explain(struct redis_topology *topology, const struct redis_poll *poll,
                       dlock_error *why)
{
    struct tally tally = count_votes(topology, poll);
    dlock_error absent = {0};
    list_each(item, &topology->nodes) {
        const struct node *node = node_of(item);
        if (has_views(node) && !redis_conn_ready(node->conn))
            absent = *redis_conn_trouble(node->conn);
        else if (node->purpose == REDIS_FOR_VOTES && node->view.voters && !node->view.votes)
            return error_set(why, DLOCK_UNAVAILABLE,
                             "the sentinel at %s knows fewer sentinels than its quorum, so it may "
                             "have forgotten some: start the others, or lower the quorum",
                             redis_conn_name(node->conn));
    }
    if (tally.voters == 0) /* A Cluster's size is known only from its answers. */
        return error_set(why, DLOCK_UNAVAILABLE,
                         "no Cluster primary answers, and locks need a majority%s%s",
                         absent.code ? ": " : "", absent.message);
    return error_set(why, DLOCK_UNAVAILABLE,
                     "only %zu of %zu %s agree on the primary, and locks need a majority%s%s",
                     tally.votes, tally.voters,
                     topology->shape == REDIS_SENTINEL ? "sentinels" : "Cluster primaries",
                     absent.code ? ": " : "", absent.message);
}
