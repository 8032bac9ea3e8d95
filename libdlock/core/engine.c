#include "core/engine.h"

#include "core/hold.h"
#include "core/lease.h"
#include "core/queue.h"
#include "core/stake.h"
#include "core/topic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void engine_init(struct engine *engine, struct world *world, const dlock_limits *limits)
{
    *engine = (struct engine){.world = world, .limits = *limits};
    if (!limits->clients)
        engine->limits.clients = DLOCK_DEFAULT_MAX_CLIENTS;
    if (!limits->requests)
        engine->limits.requests = DLOCK_DEFAULT_MAX_REQUESTS;
    if (!limits->client_requests)
        engine->limits.client_requests = DLOCK_DEFAULT_MAX_CLIENT_REQUESTS;
}

static void on_extended(struct lease *lease)
{
    stakes_extend(lease);
    queue_lease_confirmed(lease);
}

static void on_expired(struct lease *lease, const dlock_error *cause)
{
    lease->backend->stats->leases_lost++;
    backend_log(lease->backend, list_empty(&lease->stakes) ? DLOCK_LOG_WARNING : DLOCK_LOG_ERROR,
                "lease lost%s: %s", list_empty(&lease->stakes) ? "" : ", and the holds under it",
                cause->message);
}

static void on_changed(struct backend *backend, const char *name)
{
    topic_changed(backend->owner, name);
}

static void on_stopped(struct backend *backend)
{
    struct route *route = backend->owner;
    struct engine *engine = route->engine;
    route->phase = ROUTE_STOPPED;
    for (size_t i = 0; i < engine->route_count; i++)
        if (engine->routes[i]->phase != ROUTE_STOPPED)
            return;
    engine->stopped(engine);
}

static const struct backend_events events = {
    .queued = queue_on_queued,
    .granted = queue_on_granted,
    .revoked = queue_on_revoked,
    .closed = queue_on_closed,
    .info = queue_entry_info,
    .extended = on_extended,
    .expired = on_expired,
    .changed = on_changed,
    .stopped = on_stopped,
};

static size_t index_of(const struct engine *engine, const char *name)
{
    size_t i = 0;
    while (i < engine->route_count && strcasecmp(engine->routes[i]->name, name) != 0)
        i++;
    return i;
}

static int check_new_name(const struct engine *engine, const char *name, dlock_error *error)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
    if (size == 0 || size > ROUTE_NAME_MAX || name[size])
        return error_set(error, DLOCK_INVALID,
                         "a back end's name is 1 to %d letters, digits, '-', '_' and '.'",
                         ROUTE_NAME_MAX);
    if (index_of(engine, name) < engine->route_count)
        return error_set(error, DLOCK_INVALID,
                         "two back ends are named '%s': write each as NAME=URL", name);
    if (engine->route_count == ENGINE_ROUTES_MAX)
        return error_set(error, DLOCK_LIMIT, "an agent serves at most %d back ends",
                         ENGINE_ROUTES_MAX);
    return DLOCK_OK;
}

int engine_add(struct engine *engine, const char *name, struct backend *backend, dlock_error *error)
{
    int code = check_new_name(engine, name, error);
    struct route *route = code ? NULL : calloc(1, sizeof *route);
    if (!route) {
        backend->ops->destroy(backend);
        return code ? code : error_no_memory(error);
    }
    route->engine = engine;
    route->backend = backend;
    (void)snprintf(route->name, sizeof route->name, "%s", name);
    route->stats.backend = route->name;
    list_init(&route->holds);
    list_init(&route->spanning_stakes);
    list_init(&route->outdated);
    list_init(&route->overdue);
    backend->events = &events;
    backend->owner = route;
    backend->label = route->name;
    backend->stats = &route->stats;
    engine->routes[engine->route_count++] = route;
    return DLOCK_OK;
}

int engine_routes(struct route *const **routes, size_t *count, struct engine *engine,
                  const char *name, dlock_error *error)
{
    size_t index = *name ? index_of(engine, name) : 0;
    *routes = engine->routes + index;
    *count = *name ? 1 : engine->route_count;
    if (index < engine->route_count)
        return DLOCK_OK;

    char known[256] = "";
    for (size_t i = 0, used = 0; i < engine->route_count && used < sizeof known; i++)
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                                 engine->routes[i]->name);
    /* A URL given by mistake may hold a password. */
    error_set(error, DLOCK_INVALID, "no back end is named '%.64s': use one of %s",
              strpbrk(name, ":@") ? "a URL" : name, known);
    return DLOCK_INVALID;
}

int engine_route(struct route **route, struct engine *engine, const char *name, dlock_error *error)
{
    struct route *const *routes;
    size_t count;
    int code = engine_routes(&routes, &count, engine, name, error);
    if (code == DLOCK_OK)
        *route = routes[0];
    return code;
}

int route_silence(struct route *route, const char *name, dlock_error *error)
{
    int code = route->backend->ops->obstacle(route->backend, name, error);
    return code ? code
                : error_set(error, DLOCK_UNAVAILABLE,
                            "the server of back end '%s' did not answer in time: allow a longer "
                            "wait, or check it with `dlock doctor`",
                            route->name);
}

void route_stats(struct route *route, dlock_stats *stats)
{
    dlock_error unused;
    *stats = route->stats;
    stats->ready = route->backend->ops->obstacle(route->backend, NULL, &unused) == DLOCK_OK;
    stats->oldest_hold_us = hold_oldest_age(route);
    uint64_t deadline = NEVER;
    list_each(node, &route->backend->leases)
        deadline = earlier(deadline, container_of(node, struct lease, link)->deadline);
    stats->lease_remaining_us = deadline == NEVER ? 0 : time_until(deadline, route_now(route));
}

static void stop_backend(struct task *task)
{
    struct route *route = container_of(task, struct route, stop);
    route->phase = ROUTE_STOPPING;
    route->backend->ops->stop(route->backend);
}

static void stop_if_drained(struct route *route)
{
    if (route->phase == ROUTE_DRAINING && route->releasing == 0)
        task_defer(route_agenda(route), &route->stop, stop_backend);
}

void route_release_finished(struct route *route)
{
    route->releasing--;
    stop_if_drained(route);
}

void engine_stop(struct engine *engine, void (*stopped)(struct engine *engine))
{
    engine->stopped = stopped;
    for (size_t i = 0; i < engine->route_count; i++) {
        engine->routes[i]->phase = ROUTE_DRAINING;
        stop_if_drained(engine->routes[i]);
    }
}

bool engine_destroy(struct engine *engine)
{
    bool left_holds = false;
    while (engine->route_count > 0) {
        struct route *route = engine->routes[--engine->route_count];
        left_holds |= !list_empty(&route->holds);
        route->phase = ROUTE_STOPPED;
        holds_discard(route);
        queue_discard(route);
        route->backend->ops->destroy(route->backend);
        task_cancel(&route->stop);
        free(route);
    }
    return left_holds;
}
