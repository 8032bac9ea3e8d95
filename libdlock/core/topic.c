#include "core/topic.h"

#include "core/order.h"
#include "core/query.h"

#include <stdlib.h>
#include <string.h>

#define RETRY_PAUSE (200 * MILLISECOND)

/* It leaves the route with its last watcher, but lives until its query has finished. */
struct topic {
    struct map_node node;
    struct route *route;
    size_t watcher_count;
    /* A watcher's first answer must be newer than the watcher: it waits for the next query. */
    struct list fresh, asking, settled;
    struct query query;
    bool querying, changed;
    struct timer retry;
    dlock_report *last;
    char name[];
};

struct watcher {
    struct request request;
    struct topic *topic;
    struct list link;
};

static void free_if_unused(struct topic *topic)
{
    if (topic->watcher_count > 0 || topic->querying)
        return;
    timer_stop(route_agenda(topic->route), &topic->retry);
    dlock_report_free(topic->last);
    free(topic);
}

static void on_request_end(struct request *request, enum request_end why)
{
    struct watcher *watcher = container_of(request, struct watcher, request);
    struct topic *topic = watcher->topic;
    request_leave(request);
    list_remove(&watcher->link);
    free(watcher);
    if (--topic->watcher_count == 0) {
        struct route *route = topic->route;
        map_remove(&route->topics, &topic->node);
        route->backend->ops->watch(route->backend, topic->name, false);
        free_if_unused(topic);
    }
}

static void tell(struct list *watchers, const dlock_report *report)
{
    list_each(node, watchers) {
        struct request *request = &container_of(node, struct watcher, link)->request;
        request->session->events->report(request->session, request->id, report, false);
    }
}

static void publish(struct topic *topic, dlock_report *report)
{
    if (topic->last && !report_same_holders(topic->last, report))
        tell(&topic->settled, report);
    tell(&topic->asking, report);
    list_splice(&topic->settled, &topic->asking);
    dlock_report_free(topic->last);
    topic->last = report;
}

static void fail_watchers(struct topic *topic, const dlock_error *failure)
{
    list_splice(&topic->settled, &topic->asking);
    for (struct list *node; (node = list_pop(&topic->settled));) {
        struct request *request = &container_of(node, struct watcher, link)->request;
        request_answer(request, failure);
        on_request_end(request, REQUEST_CANCELLED);
    }
}

static void refresh(struct topic *topic);

static void on_retry(struct timer *timer)
{
    refresh(container_of(timer, struct topic, retry));
}

static void retry_later(struct topic *topic)
{
    struct route *route = topic->route;
    timer_start(route_agenda(route), &topic->retry, route_now(route) + RETRY_PAUSE, on_retry);
}

static void on_finished(struct query *query, const dlock_error *failure)
{
    struct topic *topic = container_of(query, struct topic, query);
    dlock_error error;
    int code = query_complete(query, failure, &error);
    if (code == DLOCK_OK)
        publish(topic, &query->report->view);
    else
        dlock_report_free(&query->report->view);
    if (code == DLOCK_UNAVAILABLE)
        retry_later(topic);
    else if (code)
        fail_watchers(topic, &error);

    topic->querying = false;
    if (topic->changed && topic->watcher_count > 0 && code != DLOCK_UNAVAILABLE)
        refresh(topic);
    free_if_unused(topic);
}

static void refresh(struct topic *topic)
{
    topic->changed = topic->querying;
    if (topic->querying)
        return;
    list_splice(&topic->asking, &topic->fresh);
    topic->query = (struct query){
        .kind = QUERY_INSPECT, .name = topic->name, .cursor = "", .finish = on_finished};
    topic->querying = query_start(&topic->query, topic->route->backend) == DLOCK_OK;
    if (!topic->querying)
        retry_later(topic);
}

void topic_changed(struct route *route, const char *name)
{
    struct map_node *node = map_find(&route->topics, name, strlen(name));
    if (node)
        refresh(container_of(node, struct topic, node));
}

static struct topic *topic_for(struct route *route, struct span name)
{
    struct map_node *node = map_find(&route->topics, name.bytes, name.size);
    if (node)
        return container_of(node, struct topic, node);
    struct topic *topic = calloc(1, sizeof *topic + name.size + 1);
    if (!topic)
        return NULL;
    topic->route = route;
    list_init(&topic->fresh);
    list_init(&topic->asking);
    list_init(&topic->settled);
    memcpy(topic->name, name.bytes, name.size);
    if (!map_add(&route->topics, &topic->node, topic->name, name.size)) {
        free(topic);
        return NULL;
    }
    route->backend->ops->watch(route->backend, topic->name, true);
    return topic;
}

int topic_watch(struct session *session, uint64_t id, const char *backend, struct span name,
                dlock_error *error)
{
    struct route *route = NULL;
    int code = name_check(name, error);
    if (code || (code = engine_route(&route, session->engine, backend, error)))
        return code;
    if (!route->backend->ops->watch)
        return error_set(
            error, DLOCK_UNSUPPORTED,
            "back end '%s' cannot watch a lock: use Redis's default layout or ZooKeeper",
            route->name);
    struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher)
        return error_no_memory(error);
    watcher->request = (struct request){.end = on_request_end, .weight = 1};
    code = request_join(&watcher->request, session, id, error);
    watcher->topic = code ? NULL : topic_for(route, name);
    if (!watcher->topic) {
        request_leave(&watcher->request);
        free(watcher);
        return code ? code : error_no_memory(error);
    }
    watcher->topic->watcher_count++;
    list_append(&watcher->topic->fresh, &watcher->link);
    refresh(watcher->topic);
    return DLOCK_OK;
}
