#include "core/pacing.h"

#include <stdlib.h>

/* Entries may go unanswered for long, say on one table of a Cluster. A window that has had no
 * answer for this long stops counting them, so that they cannot hold up the caller's other work. */
#define STALL (50 * MILLISECOND)

/* If the next ones get no answer either, the server is slow, and more would lengthen its queue. */
#define REPEATED_STALL SECOND

struct window {
    struct map_node node;
    uintptr_t caller; /* Only a key: the caller may be gone. */
    struct route *route;
    size_t slots;   /* In flight or in the backlog. */
    size_t counted; /* In flight since the last stall. */
    uint16_t stalls;
    bool stalled; /* And nothing that was sent since has been answered. */
    struct list backlog;
    struct timer timer;
};

static void send_now(struct slot *slot)
{
    struct backend *backend = slot->entry.backend;
    slot->known = true;
    if (slot->state == SLOT_RELEASING)
        backend->ops->release(backend, &slot->entry);
    else
        backend->ops->request(backend, &slot->entry);
}

static void on_stall(struct timer *timer);

static void send_backlog(struct window *window)
{
    bool floods = window->slots > PACING_FLOOD && window->route->engine->sessions > 1;
    size_t width = floods ? PACING_NARROW_WINDOW : PACING_WINDOW;
    while (window->counted < width && !list_empty(&window->backlog)) {
        struct slot *slot = container_of(list_pop(&window->backlog), struct slot, pending);
        slot->backlogged = false;
        slot->stalls = window->stalls;
        window->counted++;
        send_now(slot);
    }
    struct agenda *agenda = route_agenda(window->route);
    uint64_t patience = window->stalled ? REPEATED_STALL : STALL;
    if (list_empty(&window->backlog))
        timer_stop(agenda, &window->timer);
    else if (!timer_running(&window->timer))
        timer_start(agenda, &window->timer, agenda->now + patience, on_stall);
}

static void on_stall(struct timer *timer)
{
    struct window *window = container_of(timer, struct window, timer);
    window->stalls++;
    window->stalled = true;
    window->counted = 0;
    send_backlog(window);
}

static struct window *window_for(struct route *route, const struct caller *caller)
{
    uintptr_t key = (uintptr_t)caller;
    struct map_node *node = map_find(&route->windows, &key, sizeof key);
    if (node)
        return container_of(node, struct window, node);
    struct window *window = malloc(sizeof *window);
    if (!window)
        return NULL;
    *window = (struct window){.caller = key, .route = route};
    list_init(&window->backlog);
    if (map_add(&route->windows, &window->node, &window->caller, sizeof key))
        return window;
    free(window);
    return NULL;
}

void pacing_send(struct slot *slot, const struct caller *caller)
{
    /* A release takes the place of its request in flight. With no memory, fairness gives way. */
    struct window *window = slot->window ? NULL : window_for(slot->lock->route, caller);
    if (!window) {
        send_now(slot);
        return;
    }
    slot->window = window;
    slot->backlogged = true;
    window->slots++;
    list_append(&window->backlog, &slot->pending);
    send_backlog(window);
}

void pacing_finish(struct slot *slot)
{
    struct window *window = slot->window;
    if (!window)
        return;
    struct route *route = window->route;
    slot->window = NULL;
    if (slot->backlogged) {
        list_remove(&slot->pending);
        slot->backlogged = false;
    } else {
        if (slot->stalls == window->stalls && window->counted > 0) {
            window->counted--;
            window->stalled = false;
        }
        timer_stop(route_agenda(route), &window->timer);
    }
    if (--window->slots == 0) {
        timer_stop(route_agenda(route), &window->timer);
        map_remove(&route->windows, &window->node);
        free(window);
    } else if (route->phase != ROUTE_STOPPED) {
        send_backlog(window);
    }
}
