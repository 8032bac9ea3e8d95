#include "faults.h"

#include "fleet.h"
#include "servers.h"

#include <inttypes.h>
#include <stdio.h>

/* Each fault returns what it struck, or NULL if there was nothing to strike. */

static unsigned any_host(void)
{
    return (unsigned)below(run.hosts);
}

static unsigned any_server(void)
{
    return !run.sentinel || one_in(2) ? servers_primary_machine()
                                      : FIRST_SENTINEL + (unsigned)below(SENTINELS);
}

static const char *machine_name(unsigned machine)
{
    static const char *const names[MACHINES] = {"host0",     "host1",     "host2",
                                                "redis0",    "redis1",    "redis2",
                                                "sentinel0", "sentinel1", "sentinel2"};
    return names[machine];
}

static const char *end_program(enum program_kind kind, void (*end)(struct io *, uint64_t),
                               uint64_t downtime)
{
    struct io *io = fleet_pick(kind);
    if (io)
        end(io, downtime);
    return io ? io->name : NULL;
}

static const char *crash_client(uint64_t duration)
{
    return end_program(CLIENT, fleet_crash, duration);
}

static const char *close_client(uint64_t duration)
{
    return end_program(CLIENT, fleet_stop, duration);
}

static const char *crash_agent(uint64_t duration)
{
    return end_program(AGENT, fleet_crash, any_scale(duration));
}

static const char *restart_agent(uint64_t duration)
{
    return end_program(AGENT, fleet_stop, any_scale(duration));
}

static const char *supersede_agent(uint64_t duration)
{
    return end_program(AGENT, fleet_supersede, duration);
}

static const char *crash_host(uint64_t duration)
{
    unsigned host = any_host();
    fleet_crash_host(host, duration);
    return machine_name(host);
}

static const char *drop_client(uint64_t duration)
{
    struct io *agent = fleet_pick(AGENT);
    return agent && fleet_drop_client(agent) ? agent->name : NULL;
}

static const char *pause_process(struct io *io, uint64_t duration)
{
    if (io)
        io->paused_until = later(io->paused_until, true_now() + duration);
    return io ? io->name : NULL;
}

static const char *pause_client(uint64_t duration)
{
    return pause_process(fleet_pick(CLIENT), duration);
}

static const char *pause_agent(uint64_t duration)
{
    return pause_process(fleet_pick(AGENT), duration);
}

static const char *pause_server(uint64_t duration)
{
    return pause_process(machines[any_server()].listener, duration);
}

static const char *pause_host(uint64_t duration)
{
    unsigned host = any_host();
    fleet_pause_host(host, true_now() + duration);
    return machine_name(host);
}

static const char *slow_down(uint64_t duration)
{
    unsigned machine = one_in(2) ? any_host() : any_server();
    machines[machine].slowness = earlier(duration, below(run.lease / 3));
    machines[machine].slow_until = true_now() + duration - machines[machine].slowness;
    return machine_name(machine);
}

static const char *stall_connection(uint64_t duration)
{
    struct io_conn *conn = network_pick();
    if (conn)
        network_stall(conn, true_now() + duration);
    return conn ? network_describe(conn) : NULL;
}

static const char *end_connection(void (*end)(struct io_conn *, bool))
{
    struct io_conn *conn = network_pick();
    if (conn)
        end(conn, one_in(2));
    return conn ? network_describe(conn) : NULL;
}

static const char *reset_connection(uint64_t duration)
{
    return end_connection(network_reset);
}

static const char *silence_connection(uint64_t duration)
{
    return end_connection(network_silence);
}

static void cut(unsigned from, unsigned to, uint64_t duration)
{
    machines[from].cut_until[to] = later(machines[from].cut_until[to], true_now() + duration);
}

/* A host from every server or from one, and in both directions or in one. */
static const char *partition(uint64_t duration)
{
    unsigned host = any_host(), only = one_in(2) ? any_server() : 0;
    uint64_t directions = 1 + below(3);
    for (unsigned machine = FIRST_SERVER; machine < MACHINES; machine++) {
        if (only && machine != only)
            continue;
        if (directions & 1)
            cut(host, machine, duration);
        if (directions & 2)
            cut(machine, host, duration);
    }
    return machine_name(host);
}

static const char *lose_primary(bool happened)
{
    run.forgot |= happened;
    return happened ? machine_name(servers_primary_machine()) : NULL;
}

static enum inheritance any_inheritance(void)
{
    return one_in(8) ? INHERIT_NOTHING : one_in(2) ? INHERIT_SNAPSHOT : INHERIT_EVERYTHING;
}

static const char *restart_empty(uint64_t duration)
{
    return lose_primary(servers_restart(INHERIT_NOTHING, any_scale(duration)));
}

static const char *restart_with_data(uint64_t duration)
{
    return lose_primary(
        servers_restart(one_in(3) ? INHERIT_EVERYTHING : INHERIT_SNAPSHOT, any_scale(duration)));
}

static const char *replace_primary(uint64_t duration)
{
    return lose_primary(!run.sentinel && servers_replace(any_inheritance(), any_scale(duration)));
}

static const char *fail_over(uint64_t duration)
{
    return lose_primary(run.sentinel &&
                        servers_fail_over(any_inheritance(), (unsigned)below(SENTINELS), duration));
}

static const char *fail_over_and_back(uint64_t duration)
{
    return lose_primary(run.sentinel && servers_fail_over_and_back(any_inheritance(), duration));
}

/* The old primary goes on, with one host and one sentinel on its side of a partition. */
static const char *split_brain(uint64_t duration)
{
    unsigned old = servers_primary_machine(), host = any_host();
    unsigned stale = (unsigned)below(SENTINELS);
    if (!run.sentinel || !servers_fail_over(any_inheritance(), stale, duration))
        return NULL;
    for (unsigned app = 0; app < run.hosts; app++) {
        for (unsigned machine = FIRST_SERVER; machine < MACHINES; machine++) {
            if ((app == host) != (machine == old || machine == FIRST_SENTINEL + stale)) {
                cut(app, machine, duration);
                cut(machine, app, duration);
            }
        }
    }
    trace(machine_name(host), "is cut off with %s and sentinel%u", machine_name(old), stale);
    return lose_primary(true);
}

static const char *break_lock(uint64_t duration)
{
    struct io *client = fleet_pick(CLIENT);
    run.forgot = true;
    return client && fleet_break(client) ? client->name : NULL;
}

static struct fault {
    const char *name;
    const char *(*strike)(uint64_t duration);
    unsigned weight;
    uint64_t total;
} faults[] = {
    {"client crash", crash_client, 1, 0},
    {"client close", close_client, 1, 0},
    {"client dropped by its agent", drop_client, 1, 0},
    {"client pause", pause_client, 2, 0},
    {"agent crash", crash_agent, 3, 0},
    {"agent restart", restart_agent, 2, 0},
    {"second agent", supersede_agent, 2, 0},
    {"agent pause", pause_agent, 2, 0},
    {"host crash", crash_host, 1, 0},
    {"host pause", pause_host, 1, 0},
    {"server pause", pause_server, 1, 0},
    {"slow network", slow_down, 2, 0},
    {"late delivery", stall_connection, 3, 0},
    {"connection reset", reset_connection, 2, 0},
    {"silent connection", silence_connection, 2, 0},
    {"partition", partition, 3, 0},
    {"Redis restart, empty", restart_empty, 1, 0},
    {"Redis restart, from a snapshot", restart_with_data, 2, 0},
    {"failover behind one address", replace_primary, 2, 0},
    {"Sentinel failover", fail_over, 3, 0},
    {"Sentinel failover, split brain", split_brain, 3, 0},
    {"Sentinel failover, there and back", fail_over_and_back, 3, 0},
    {"break", break_lock, 2, 0},
};

enum { FAULTS = sizeof faults / sizeof faults[0], STRIKES_MAX = 6 };

static struct {
    uint64_t kinds; /* Each run has only some. */
    uint64_t strikes_left;
    uint64_t fuse; /* Steps until the next strike, which aims it at the middle of an exchange. */
    struct timer next, snapshot, healing;
} plan;

static void light_fuse(struct timer *timer)
{
    plan.fuse = one_in(2) ? 1 : 1 + below(30);
}

static void take_snapshot(struct timer *timer)
{
    servers_take_snapshot();
    if (plan.strikes_left > 0)
        run_after(timer, below(run.lease * 2), take_snapshot);
}

void faults_begin(uint64_t start_at)
{
    plan.kinds = below(UINT64_MAX) & (one_in(2) ? below(UINT64_MAX) : UINT64_MAX);
    plan.strikes_left = run.brief ? 1 + below(STRIKES_MAX) : below(STRIKES_MAX + 1);
    plan.fuse = 0;
    plan.next = plan.snapshot = plan.healing = (struct timer){0};
    if (plan.strikes_left == 0)
        return;
    run_after(&plan.next, start_at + any_scale(run.lease), light_fuse);
    run_after(&plan.snapshot, start_at + any_scale(run.lease), take_snapshot);
}

static struct fault *any_fault(void)
{
    struct fault *picked = faults;
    for (uint64_t i = 0, weights = 0; i < FAULTS; i++)
        if (plan.kinds >> i & 1 && below(weights += faults[i].weight) < faults[i].weight)
            picked = &faults[i];
    return picked;
}

static void on_healed(struct timer *timer)
{
    trace("run", "the faults so far have healed");
}

static void strike(void)
{
    struct fault *fault = any_fault();
    uint64_t duration = 1 + (one_in(4) ? any_scale(run.lease) : below(run.lease * 5 / 2));
    const char *victim = fault->strike(duration);
    if (!victim)
        return;
    trace("FAULT", "%s: %s, for up to %" PRIu64 " us", fault->name, victim, duration);
    fault->total++;
    run.healed_at = later(run.healed_at, true_now() + duration);
    run_after(&plan.healing, run.healed_at - true_now(), on_healed);
}

void faults_after_step(void)
{
    if (plan.fuse == 0 || --plan.fuse > 0)
        return;
    strike();
    if (--plan.strikes_left == 0)
        return;
    /* Some are aimed at the recovery from those before. */
    uint64_t pause =
        one_in(8) ? time_until(run.healed_at, true_now()) : any_scale(run.lease * 3 / 2);
    run_after(&plan.next, pause, light_fuse);
}

bool faults_over(void)
{
    return plan.strikes_left == 0 && !timer_running(&plan.healing);
}

void faults_print_totals(void)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < FAULTS; i++)
        sum += faults[i].total;
    printf("%12" PRIu64 " faults\n", sum);
    for (size_t i = 0; i < FAULTS; i++)
        printf("%12" PRIu64 "   %s\n", faults[i].total, faults[i].name);
}
