/* Waits until back ends can grant locks. Asking one costs no trip, so this simply asks often. */
#include "core/inquiry.h"
#include "core/order.h"

#include <stdlib.h>

#define CHECK_EVERY (10 * MILLISECOND)

struct readiness {
    struct request request;
    struct route *const *routes;
    size_t route_count;
    struct timer timer;
    uint64_t since;
    int64_t wait_ms;
};

static void on_request_end(struct request *request, enum request_end why)
{
    struct readiness *readiness = container_of(request, struct readiness, request);
    request_leave(request);
    timer_stop(route_agenda(readiness->routes[0]), &readiness->timer);
    free(readiness);
}

static void check(struct timer *timer)
{
    struct readiness *readiness = container_of(timer, struct readiness, timer);
    struct agenda *agenda = route_agenda(readiness->routes[0]);
    dlock_error obstacle;
    int code = DLOCK_OK;
    uint64_t end = NEVER;
    for (size_t i = 0; i < readiness->route_count && code == DLOCK_OK; i++) {
        struct backend *backend = readiness->routes[i]->backend;
        code = backend->ops->obstacle(backend, NULL, &obstacle);
        end = wait_end(readiness->wait_ms, readiness->since, backend->reached);
    }
    if (code == DLOCK_UNAVAILABLE && agenda->now < end) {
        timer_start(agenda, timer, earlier(end, agenda->now + CHECK_EVERY), check);
        return;
    }
    request_answer(&readiness->request, code ? &obstacle : NULL);
    on_request_end(&readiness->request, REQUEST_CANCELLED);
}

int readiness_await(struct session *session, uint64_t id, const char *backend, int64_t wait_ms,
                    dlock_error *error)
{
    struct readiness draft = {
        .request = {.end = on_request_end, .weight = 1},
        .since = session->engine->world->agenda.now,
        .wait_ms = wait_ms,
    };
    int code = wait_check(wait_ms, error);
    if (code ||
        (code = engine_routes(&draft.routes, &draft.route_count, session->engine, backend, error)))
        return code;
    struct readiness *readiness = malloc(sizeof *readiness);
    if (!readiness)
        return error_no_memory(error);
    *readiness = draft;
    if ((code = request_join(&readiness->request, session, id, error))) {
        free(readiness);
        return code;
    }
    check(&readiness->timer);
    return DLOCK_OK;
}
