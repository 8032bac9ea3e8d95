#include "api/service.h"

#include "api/url.h"
#include "backends/registry.h"
#include "core/bounds.h"

#include <stdlib.h>

static int add_backend(dlock_service *service, const dlock_service_backend *wanted,
                       bool has_predecessor, dlock_error *error)
{
    struct address *address = NULL;
    struct backend *backend = NULL;
    int code = url_parse(&address, wanted->url, error);
    if (code)
        return code;
    address->has_predecessor = has_predecessor;
    code = backend_open(&backend, service->io, address, error);
    if (code || (code = engine_add(&service->engine, wanted->name, backend, error)))
        url_free(address);
    else
        service->addresses[service->engine.route_count - 1] = address;
    return code;
}

int service_new(dlock_service **made, struct io *io, const dlock_service_options *options,
                dlock_error *error)
{
    dlock_service *service = calloc(1, sizeof *service);
    if (!service)
        return error_no_memory(error);
    struct world *world = io_world(io);
    world->log = options->log;
    world->log_context = options->log_context;
    service->io = io;
    list_init(&service->stop_sleepers);
    engine_init(&service->engine, world, &options->limits);

    int code = options->backend_count ? DLOCK_OK
                                      : error_set(error, DLOCK_INVALID, "no back end was given");
    for (size_t i = 0; i < options->backend_count && code == DLOCK_OK; i++)
        code = add_backend(service, &options->backends[i], options->has_predecessor, error);
    if (code)
        service_free(service);
    else
        *made = service;
    return code;
}

static void on_stopped(struct engine *engine)
{
    dlock_service *service = container_of(engine, dlock_service, engine);
    service->stopped = true;
    io_wake(service->io, &service->stop_sleepers);
}

void service_stop(dlock_service *service)
{
    struct agenda *agenda = &service->engine.world->agenda;
    uint64_t until = agenda->now + PATIENCE;
    engine_stop(&service->engine, on_stopped);
    while (!service->stopped && agenda->now < until)
        io_sleep(service->io, &service->stop_sleepers, until);
}

bool service_free(dlock_service *service)
{
    size_t count = service->engine.route_count;
    bool left_holds = engine_destroy(&service->engine);
    for (size_t i = 0; i < count; i++)
        url_free(service->addresses[i]);
    free(service);
    return left_holds;
}

int dlock_service_open(dlock_service **service, const dlock_service_options *options,
                       dlock_error *error)
{
    struct io *io = NULL;
    int code = io_open(&io, error);
    if (code)
        return code;
    io_enter(io);
    code = service_new(service, io, options, error);
    io_leave(io);
    if (code)
        io_close(io);
    return code;
}

bool dlock_service_close(dlock_service *service)
{
    struct io *io = service->io;
    io_enter(io);
    service_stop(service);
    bool left_holds = service_free(service);
    io_leave(io);
    io_close(io);
    return left_holds;
}

bool dlock_service_stats(dlock_service *service, size_t index, dlock_stats *stats)
{
    if (index >= service->engine.route_count)
        return false;
    io_enter(service->io);
    route_stats(service->engine.routes[index], stats);
    io_leave(service->io);
    return true;
}

int dlock_session_open(dlock_session **session, dlock_service *service, const dlock_peer *peer,
                       dlock_send_fn send, void *context, dlock_error *error)
{
    io_enter(service->io);
    int code = served_open(session, service, peer, send, context, error);
    io_leave(service->io);
    return code;
}

int dlock_session_receive(dlock_session *session, const void *bytes, size_t size,
                          dlock_error *error)
{
    struct io *io = session->service->io;
    io_enter(io);
    int code = served_receive(session, bytes, size, error);
    io_leave(io);
    return code;
}

void dlock_session_close(dlock_session *session, enum dlock_session_end end)
{
    struct io *io = session->service->io;
    io_enter(io);
    served_close(session, end);
    io_leave(io);
}
