/* An engine serves sessions from one or more named back ends. */
#ifndef DLOCK_CORE_ENGINE_H
#define DLOCK_CORE_ENGINE_H

#include "core/backend.h"
#include "core/map.h"

#include <bsd/sys/tree.h>

enum { ENGINE_ROUTES_MAX = 64, ROUTE_NAME_MAX = 64, ROUTE_LOCK_TREES = 1024 };

/* A back end, and all that this engine has on it. */
struct route {
    struct engine *engine;
    struct backend *backend;
    char name[ROUTE_NAME_MAX + 1];
    dlock_stats stats;

    /* A tree's node is under a third of a map's. The name's hash picks one, to keep them low. */
    SPLAY_HEAD(locks, lock) locks[ROUTE_LOCK_TREES];
    struct map topics;
    struct map slot_index;       /* See slot_find. */
    struct map windows;          /* See pacing.h. */
    struct list holds;           /* Granted or claimed, oldest first. */
    struct list spanning_stakes; /* Those of holds under several leases. */

    /* Slots whose stored description is out of date: since the last tick, and since before it. */
    struct list outdated, overdue;
    struct timer describing;

    size_t releasing; /* Slots that the back end has yet to close. */
    enum { ROUTE_OPEN, ROUTE_DRAINING, ROUTE_STOPPING, ROUTE_STOPPED } phase;
    struct task stop;
};

struct engine {
    struct world *world;
    struct route *routes[ENGINE_ROUTES_MAX];
    size_t route_count;
    dlock_limits limits;
    size_t sessions, requests;
    size_t inquiries; /* With those that only a back end still has. */
    void (*stopped)(struct engine *engine);
};

void engine_init(struct engine *engine, struct world *world, const dlock_limits *limits);

/* Takes the back end over, even on failure. */
int engine_add(struct engine *engine, const char *name, struct backend *backend,
               dlock_error *error);

/* An empty name is the first. */
int engine_route(struct route **route, struct engine *engine, const char *name, dlock_error *error);

/* The routes that `name` stands for where an empty one means all. */
int engine_routes(struct route *const **routes, size_t *count, struct engine *engine,
                  const char *name, dlock_error *error);

/* With no session left: lets releases finish and the back ends say goodbye, then calls `stopped`.
 */
void engine_stop(struct engine *engine, void (*stopped)(struct engine *engine));

/* Returns whether any hold was left on a server. */
bool engine_destroy(struct engine *engine);

void route_stats(struct route *route, dlock_stats *stats);
void route_release_finished(struct route *route);

/* Why the back end has not answered: what it says itself, or else that it is slow. */
int route_silence(struct route *route, const char *name, dlock_error *error);

static inline struct agenda *route_agenda(const struct route *route)
{
    return &route->engine->world->agenda;
}

static inline uint64_t route_now(const struct route *route)
{
    return route_agenda(route)->now;
}

#endif
