/* Removing the empty nodes that a crash leaves (P5).
 *
 * A session's marker outlives it unless it cleared up. Whoever finds such a marker, and can create
 * the ephemeral "sweeper" node, goes through the buckets one by one and then deletes the markers.
 * Deleting a name's node is always safe: it fails if anyone is in it. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>
#include <string.h>

enum { MARKERS_MAX = 256 };

struct zk_sweep {
    struct zk *zk;
    unsigned calls;
    bool failed;
    void (*next)(struct zk_sweep *sweep);
    unsigned bucket;
    size_t marker_count;
    int64_t dead_sessions[MARKERS_MAX];
};

static char *sweeper_path(char *path, const struct zk *zk)
{
    return zk_path(path, "%s/sessions/sweeper", zk->layout.home);
}

static void called(struct zk_sweep *sweep, void **call)
{
    sweep->calls += call != NULL;
    sweep->failed |= call == NULL;
}

/* Ends the handling of each answer. An interrupted sweep is begun again a lease later. */
static void on_answer(void *subject, const struct zk_reply *reply)
{
    struct zk_sweep *sweep = subject;
    sweep->failed |= reply->interrupted;
    if (--sweep->calls)
        return;
    void (*next)(struct zk_sweep *) = sweep->next;
    sweep->next = NULL;
    if (next && !sweep->failed)
        next(sweep);
    if (sweep->calls == 0) {
        sweep->zk->sweep = NULL;
        free(sweep);
    }
}

static void on_name(void *subject, const struct zk_reply *reply)
{
    struct zk_sweep *sweep = subject;
    if (reply->code == ZOK && reply->stat->numChildren == 0)
        called(sweep, zk_delete(zk_main_link(sweep->zk), reply->path, -1, on_answer, sweep));
    on_answer(sweep, reply);
}

static void on_bucket(void *subject, const struct zk_reply *reply)
{
    struct zk_sweep *sweep = subject;
    for (int32_t i = 0; reply->code == ZOK && i < reply->children->count; i++) {
        char path[ZK_PATH_SIZE];
        zk_path(path, "%s/%s", reply->path, reply->children->data[i]);
        const struct zk_queue *queue = zk_queue_find(sweep->zk, span_of(path));
        if (!queue || !queue->owes_parent)
            called(sweep, zk_exists(zk_main_link(sweep->zk), path, false, on_name, sweep));
    }
    on_answer(sweep, reply);
}

static void next_bucket(struct zk_sweep *sweep)
{
    struct zk *zk = sweep->zk;
    char path[ZK_PATH_SIZE];
    if (sweep->bucket < ZK_BUCKETS) {
        sweep->next = next_bucket;
        called(sweep, zk_list(zk_main_link(zk), zk_bucket_path(path, &zk->layout, sweep->bucket++),
                              false, on_bucket, sweep));
        return;
    }
    for (size_t i = 0; i < sweep->marker_count; i++)
        zk_delete(zk_main_link(zk), zk_marker_path(path, zk, sweep->dead_sessions[i]), -1, NULL,
                  NULL);
    called(sweep, zk_delete(zk_main_link(zk), sweeper_path(path, zk), -1, on_answer, sweep));
}

/* The owner tells, not the create: the node may be ours from a sweep that was interrupted. */
static void on_sweeper(void *subject, const struct zk_reply *reply)
{
    struct zk_sweep *sweep = subject;
    if (reply->code == ZOK && reply->stat->ephemeralOwner == sweep->zk->sessions[0]->contact.id)
        sweep->next = next_bucket;
    on_answer(sweep, reply);
}

/* Sorted, a live session's marker comes right after its mailbox. Returns whether there is work. */
static bool find_dead_sessions(struct zk_sweep *sweep, const struct String_vector *children)
{
    bool sweeper = false;
    zk_sort_children(children);
    for (int32_t i = 0; i < children->count; i++) {
        const char *name = children->data[i];
        char *suffix = NULL;
        int64_t id = (int64_t)strtoull(name, &suffix, 16);
        sweeper |= strcmp(name, "sweeper") == 0;
        if (strcmp(suffix, ZK_MARKER_SUFFIX) == 0 && sweep->marker_count < MARKERS_MAX &&
            (i == 0 || strncmp(name, children->data[i - 1], suffix - name) != 0))
            sweep->dead_sessions[sweep->marker_count++] = id;
    }
    return sweeper || sweep->marker_count;
}

static void on_sessions(void *subject, const struct zk_reply *reply)
{
    struct zk_sweep *sweep = subject;
    char path[ZK_PATH_SIZE];
    if (reply->code == ZOK && find_dead_sessions(sweep, reply->children)) {
        struct zk_link *link = zk_main_link(sweep->zk);
        zk_create(link, sweeper_path(path, sweep->zk), span_of(""), ZOO_EPHEMERAL, NULL, NULL);
        called(sweep, zk_exists(link, path, false, on_sweeper, sweep));
    }
    on_answer(sweep, reply);
}

void zk_sweep(struct zk *zk)
{
    char path[ZK_PATH_SIZE];
    uint64_t now = zk_agenda(zk)->now;
    if (zk->sweep || now < zk->sweep_at)
        return;
    zk->sweep_at = now + zk->backend.lease_us - backend_margin(&zk->backend) / 2;
    struct zk_sweep *sweep = calloc(1, sizeof *sweep);
    if (!sweep || !zk_list(zk_main_link(zk), zk_path(path, "%s/sessions", zk->layout.home), false,
                           on_sessions, sweep)) {
        free(sweep);
        return;
    }
    sweep->zk = zk;
    sweep->calls = 1;
    zk->sweep = sweep;
}
