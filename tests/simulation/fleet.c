#include "fleet.h"

#include "caller.h"
#include "core/bounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLERS_MAX = 3 };

struct program {
    struct io io;
    struct list link;
    enum program_kind kind;
    bool direct; /* A client with its own engine. */
    bool started, stopping;
    struct timer start, stop;

    dlock_service *service;
    uint64_t lease;
    struct list visitors;

    struct channel channel;
    struct caller_script callers[CALLERS_MAX];
    unsigned caller_count;
    uint64_t work_at;
};

/* A client, as its agent sees it. */
struct visitor {
    struct list link;
    struct io_conn *conn;
    dlock_session *session;
};

static struct list programs;
static unsigned program_count;
static bool has_agent[HOSTS_MAX], mixed_leases;
static uint64_t agent_leases[HOSTS_MAX]; /* The shortest so far. */

static struct program *program_of(struct io *io)
{
    return container_of(io, struct program, io);
}

static struct program *program_at(struct list *node)
{
    return container_of(node, struct program, link);
}

/* Agents */

static void end_visit(struct visitor *visitor, enum dlock_session_end end)
{
    list_remove(&visitor->link);
    served_close(visitor->session, end);
    io_disconnect(visitor->conn);
}

static void on_received(void *context, const char *bytes, size_t size)
{
    dlock_error error;
    if (served_receive(((struct visitor *)context)->session, bytes, size, &error))
        violation("the agent refuses a client: %s", error.message);
}

static void on_closed(void *context, const dlock_error *cause)
{
    end_visit(context, DLOCK_CLIENT_CLOSED);
}

static void send_to_visitor(void *context, const void *bytes, size_t size)
{
    io_send(((struct visitor *)context)->conn, bytes, size);
}

static void on_accept(struct io *io, struct io_conn *conn)
{
    static const struct io_handler handler = {NULL, on_received, on_closed};
    struct program *agent = program_of(io);
    if (agent->stopping) {
        io_disconnect(conn);
        return;
    }
    struct visitor *visitor = run_allocate(sizeof *visitor);
    visitor->conn = conn;
    list_append(&agent->visitors, &visitor->link);
    network_accept(conn, &handler, visitor);
    if (served_open(&visitor->session, agent->service, &(dlock_peer){.may_break = true},
                    send_to_visitor, visitor, NULL))
        abort();
}

/* Starting */

static void log_line(void *context, enum dlock_log_level level, const char *line)
{
    trace(context, "log: %s", line);
}

static void start_engine(struct program *program)
{
    char url[256];
    dlock_error error;
    program->lease = mixed_leases && one_in(2) ? later(run.lease / 4, LEASE_MIN) : run.lease;
    int size = run.sentinel ? snprintf(url, sizeof url, "redis+sentinel://s:%d,s:%d,s:%d/main",
                                       FIRST_SENTINEL, FIRST_SENTINEL + 1, FIRST_SENTINEL + 2)
                            : snprintf(url, sizeof url, "redis://redis:%d", FIRST_SERVER);
    snprintf(url + size, sizeof url - (size_t)size,
             "?lease=%" PRIu64 "ms&max_lease=%" PRIu64 "ms%s", program->lease / MILLISECOND,
             run.lease / MILLISECOND, run.unsafe ? "&failover=unsafe" : "");
    trace(program->io.name, "opens %s", url);
    dlock_service_options options = {.backends = &(dlock_service_backend){"default", url},
                                     .backend_count = 1,
                                     .log = run.tracing ? log_line : NULL,
                                     .log_context = program->io.name};
    if (service_new(&program->service, &program->io, &options, &error)) {
        fprintf(stderr, "%s\n", error.message);
        abort();
    }
}

static void start_callers(struct program *client)
{
    channel_init(&client->channel, &client->io, client->direct ? NULL : "/agent.sock",
                 client->service);
    snprintf(client->channel.command, sizeof client->channel.command, "%s", client->io.name);
    for (unsigned i = 0; i < client->caller_count; i++) {
        struct caller_script *caller = &client->callers[i];
        snprintf(caller->record.who, sizeof caller->record.who, "%s.%u", client->io.name, i);
        caller->record.io = &client->io;
        caller->channel = &client->channel;
        caller->lease = client->direct ? &client->lease : &agent_leases[client->io.machine];
        caller_start(caller, time_until(client->work_at, true_now()));
    }
}

static void on_start(struct timer *timer)
{
    struct program *program = container_of(timer, struct program, start);
    unsigned host = program->io.machine;
    program->started = true;
    io_enter(&program->io);
    if (program->kind == AGENT || program->direct)
        start_engine(program);
    if (program->kind == AGENT) {
        machines[host].listener = &program->io;
        agent_leases[host] = earlier(agent_leases[host], program->lease);
        checker_new_agent(host, program->lease);
    } else {
        start_callers(program);
    }
    io_leave(&program->io);
}

static struct program *launch(enum program_kind kind, unsigned host, uint64_t pause)
{
    struct program *program = run_allocate(sizeof *program);
    process_init(&program->io, host, kind == AGENT ? "agent" : "app", program_count++);
    program->io.accept = on_accept;
    program->kind = kind;
    program->direct = kind == CLIENT && !has_agent[host];
    program->caller_count = kind == CLIENT ? 1 + (unsigned)below(CALLERS_MAX) : 0;
    list_init(&program->visitors);
    list_append(&programs, &program->link);
    run_after(&program->start, pause, on_start);
    return program;
}

void fleet_begin(uint64_t start_at)
{
    list_init(&programs);
    program_count = 0;
    mixed_leases = one_in(6);
    callers_begin();
    for (unsigned host = 0; host < run.hosts; host++) {
        has_agent[host] = !one_in(4);
        agent_leases[host] = run.lease;
        /* One engine is enough to start the first grace period. */
        uint64_t pause = host == 0 ? 0 : time_until(start_at, 50 * MILLISECOND);
        if (has_agent[host])
            launch(AGENT, host, pause);
        for (int i = has_agent[host] && one_in(3); i >= 0; i--)
            launch(CLIENT, host, pause)->work_at = start_at;
    }
}

void fleet_start_probe(void)
{
    struct program *client = launch(CLIENT, (unsigned)below(run.hosts), 0);
    client->caller_count = 1;
    client->callers[0].probe = true;
}

void fleet_start_sweeper(void)
{
    launch(AGENT, 0, 0);
}

bool fleet_busy(void)
{
    list_each(node, &programs)
        for (unsigned i = 0; i < program_at(node)->caller_count; i++)
            if (!program_at(node)->callers[i].done)
                return true;
    return false;
}

/* Ending */

static void stop_serving(struct program *program)
{
    if (program->stopping || !program->started)
        return;
    program->stopping = true;
    if (machines[program->io.machine].listener == &program->io)
        machines[program->io.machine].listener = NULL;
    list_each_safe(node, &program->visitors)
        end_visit(container_of(node, struct visitor, link), DLOCK_CLIENT_DROPPED);
    if (program->kind == CLIENT)
        channel_close(&program->channel);
    for (unsigned i = 0; i < program->caller_count; i++)
        caller_stop(&program->callers[i]);
}

/* It is dead before its memory is freed, so nothing that the freeing does gets out. */
static void destroy(struct program *program, bool vanishes)
{
    process_kill(&program->io, vanishes);
    timer_stop(&run.agenda, &program->start);
    timer_stop(&run.agenda, &program->stop);
    list_remove(&program->link);
    stop_serving(program);
    if (program->service) {
        totals.handoffs += program->service->engine.routes[0]->stats.handoffs;
        totals.claims += program->service->engine.routes[0]->stats.claims;
        service_free(program->service);
    }
}

void fleet_end(void)
{
    list_each_safe(node, &programs)
        destroy(program_at(node), false);
}

void fleet_crash(struct io *io, uint64_t downtime)
{
    destroy(program_of(io), false);
    launch(program_of(io)->kind, io->machine, downtime);
}

void fleet_crash_host(unsigned host, uint64_t downtime)
{
    list_each_safe(node, &programs)
        if (program_at(node)->io.machine == host)
            destroy(program_at(node), true);
    if (has_agent[host])
        launch(AGENT, host, downtime);
    launch(CLIENT, host, downtime);
}

static void on_exit_due(struct timer *timer)
{
    struct program *program = container_of(timer, struct program, stop);
    trace(program->io.name, "exits");
    destroy(program, false);
}

static void on_engine_stopped(struct engine *engine)
{
    struct program *program = program_of(container_of(engine, dlock_service, engine)->io);
    run_after(&program->stop, 0, on_exit_due);
}

void fleet_stop(struct io *io, uint64_t downtime)
{
    struct program *program = program_of(io);
    io_enter(io);
    stop_serving(program);
    run_after(&program->stop, program->service ? PATIENCE : 0, on_exit_due);
    if (program->service)
        engine_stop(&program->service->engine, on_engine_stopped);
    io_leave(io);
    launch(program->kind, io->machine, downtime);
}

void fleet_supersede(struct io *agent, uint64_t overlap)
{
    io_enter(agent);
    stop_serving(program_of(agent));
    io_leave(agent);
    run_after(&program_of(agent)->stop, overlap, on_exit_due);
    launch(AGENT, agent->machine, 0);
}

/* Other faults */

struct io *fleet_pick(enum program_kind kind)
{
    struct io *picked = NULL;
    uint64_t count = 0;
    list_each(node, &programs) {
        struct program *program = program_at(node);
        if (program->kind & kind && program->started && !program->stopping &&
            program->io.paused_until <= true_now() && one_in(++count))
            picked = &program->io;
    }
    return picked;
}

void fleet_pause_host(unsigned host, uint64_t until)
{
    list_each(node, &programs) {
        struct io *io = &program_at(node)->io;
        if (io->machine == host)
            io->paused_until = later(io->paused_until, until);
    }
}

bool fleet_drop_client(struct io *agent)
{
    struct list *visitors = &program_of(agent)->visitors;
    if (list_empty(visitors))
        return false;
    io_enter(agent);
    end_visit(container_of(visitors->next, struct visitor, link), DLOCK_CLIENT_DROPPED);
    io_leave(agent);
    return true;
}

bool fleet_break(struct io *client)
{
    struct channel *channel = &program_of(client)->channel;
    Dlock__V1__Revoke revoke = DLOCK__V1__REVOKE__INIT;
    revoke.name = field_of_span(lock_names[one_in(2) ? 0 : below(NAMES)]);
    revoke.reason = field_of_span(span_of("a drill"));
    io_enter(client);
    bool open = channel->open;
    if (open)
        channel_send(channel, ++channel->last_id, DLOCK__V1__REQUEST__BODY_REVOKE, &revoke);
    io_leave(client);
    return open;
}
