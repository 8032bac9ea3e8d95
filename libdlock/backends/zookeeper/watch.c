/* Telling the core when a name's holders may have changed: a watch on the name's node, or for its
 * creation, and one on the first child, whose record changes at a hand-off or a break. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>
#include <string.h>

struct watch {
    struct map_node in_map;
    struct list in_due;
    const char *name;
    char path[];
};

static struct watch *find(const struct zk *zk, struct span path)
{
    struct map_node *node = map_find(&zk->watches, path.bytes, path.size);
    return node ? container_of(node, struct watch, in_map) : NULL;
}

static void wake(struct zk *zk, struct watch *watch)
{
    if (watch && !list_linked(&watch->in_due)) {
        list_append(&zk->due_watches, &watch->in_due);
        zk_flush_soon(zk);
    }
}

void zk_watches_changed(struct zk *zk, const char *path)
{
    wake(zk, find(zk, span_of(path)));
    wake(zk, find(zk, zk_parent_of(path)));
}

void zk_watches_wake(struct zk *zk)
{
    for (struct map_node *node = map_first(&zk->watches); node; node = map_next(node))
        wake(zk, container_of(node, struct watch, in_map));
}

static void on_holder(void *subject, const struct zk_reply *reply)
{
    struct zk *zk = subject;
    if (reply->code == ZOK)
        return;
    zk_session_drop_watch(zk->sessions[0], reply->path);
    zk_admit_changed(zk, reply->path, reply->code == ZNONODE);
    if (reply->interrupted)
        zk_watches_changed(zk, reply->path);
}

static void on_absent(void *subject, const struct zk_reply *reply)
{
    if (reply->code == ZOK || reply->interrupted)
        wake(subject, find(subject, span_of(reply->path)));
}

static void watch_holder(struct zk *zk, const struct zk_reply *reply)
{
    struct zk_session *session = zk->sessions[0];
    struct zk_roster *roster = zk_roster_read(&zk->layout, reply->children);
    char path[ZK_PATH_SIZE];
    if (roster && roster->count) {
        zk_path(path, "%s/%s", reply->path, roster->contenders[0].name);
        if (!zk_session_watches(session, path) && zk_session_add_watch(session, path))
            zk_get(session->link, path, true, on_holder, zk);
    }
    free(roster);
}

static void on_children(void *subject, const struct zk_reply *reply)
{
    struct zk *zk = subject;
    struct watch *watch = find(zk, span_of(reply->path));
    if (reply->interrupted) {
        wake(zk, watch);
    } else if (!watch) {
        zk_unwatch(zk_main_link(zk), reply->path);
    } else {
        if (reply->code == ZNONODE)
            zk_exists(zk_main_link(zk), reply->path, true, on_absent, zk);
        else if (reply->code == ZOK)
            watch_holder(zk, reply);
        backend_changed(&zk->backend, watch->name);
    }
}

void zk_watches_flush(struct zk *zk)
{
    struct zk_session *session = zk->sessions[0];
    while (!list_empty(&zk->due_watches) && zk_session_has_room(session)) {
        struct watch *watch = container_of(list_pop(&zk->due_watches), struct watch, in_due);
        if (zk_session_add_watch(session, watch->path))
            zk_list(session->link, watch->path, true, on_children, zk);
        else
            backend_changed(&zk->backend, watch->name);
    }
}

static void free_watch(struct zk *zk, struct watch *watch)
{
    list_remove(&watch->in_due);
    map_remove(&zk->watches, &watch->in_map);
    free(watch);
}

void zk_watch(struct zk *zk, const char *name, bool on)
{
    static const struct terms plain;
    struct zk_session *session = zk->sessions[0];
    char path[ZK_PATH_SIZE];
    if (zk_layout_check(&zk->layout, name, &plain, NULL))
        return;
    struct span key = span_of(zk_lock_path(path, &zk->layout, name));
    struct watch *watch = find(zk, key);
    if (on && !watch) {
        watch = calloc(1, sizeof *watch + key.size + 1);
        if (!watch ||
            !map_add(&zk->watches, &watch->in_map, memcpy(watch->path, path, key.size), key.size)) {
            free(watch);
            return;
        }
        watch->name = name;
        wake(zk, watch);
    } else if (!on && watch) {
        free_watch(zk, watch);
        if (zk_session_ready(session)) {
            zk_session_drop_watch(session, path);
            zk_unwatch(session->link, path);
        }
    }
}

void zk_watches_free(struct zk *zk)
{
    for (struct map_node *node; (node = map_first(&zk->watches));)
        free_watch(zk, container_of(node, struct watch, in_map));
}
