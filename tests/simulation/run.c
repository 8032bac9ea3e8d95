/* A run has three parts: callers work while faults strike; once those heal, a last caller must get
 * every lock; and after everyone has crashed, a new engine must sweep the table clean. */
#include "run.h"

#include "checker.h"
#include "faults.h"
#include "fleet.h"
#include "servers.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS_MAX = 300000 };

struct run run;
struct totals totals;

static enum { WORKING, PROBING, SWEEPING } phase;
static struct timer next_look, time_limit;

void *run_allocate(size_t size)
{
    struct list *block = calloc(1, sizeof *block + size);
    if (!block)
        abort();
    list_append(&run.memory, block);
    return block + 1;
}

void run_after(struct timer *timer, uint64_t pause, void (*fire)(struct timer *timer))
{
    timer_start(&run.agenda, timer, true_now() + pause, fire);
}

/* SplitMix64. */
uint64_t below(uint64_t bound)
{
    uint64_t bits = run.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % bound;
}

uint64_t any_scale(uint64_t longest)
{
    static const uint64_t divisors[] = {1, 30, 900};
    return below(longest / divisors[below(3)] + 1);
}

void trace_line(const char *who, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%10.6f %-11s ", (double)true_now() / SECOND, who);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

void violation(const char *format, ...)
{
    if (run.over)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run.violation, sizeof run.violation, format, arguments);
    va_end(arguments);
    run.over = true;
}

static void on_time_limit(struct timer *timer)
{
    if (phase == SWEEPING)
        violation("P5: the table still has the field '%s'", servers_litter());
    else
        violation("P4: a caller still waits, long after the last fault");
}

static void look_for_litter(struct timer *timer)
{
    run.over = servers_litter() == NULL;
    run_after(timer, run.lease / 10, look_for_litter);
}

static void start_sweeper(struct timer *timer)
{
    fleet_start_sweeper();
    run_after(timer, run.lease / 10, look_for_litter);
}

static void move_on(void)
{
    if (phase == SWEEPING || !faults_over() || fleet_busy())
        return;
    if (phase == WORKING) {
        trace("run", "the faults have healed, and the callers are done");
        phase = PROBING;
        fleet_start_probe();
    } else {
        trace("run", "everyone crashes");
        phase = SWEEPING;
        fleet_end();
        run_after(&next_look, any_scale(run.lease) + 2 * run.lease * !one_in(8), start_sweeper);
        run_after(&time_limit, 8 * run.lease, on_time_limit);
    }
}

static void step(void)
{
    struct timer *timer = run.agenda.earliest;
    void (*fire)(struct timer *) = timer->fire;
    run.agenda.now = later(true_now(), timer->at);
    timer_stop(&run.agenda, timer);
    checker_before_step();
    fire(timer);
    checker_after_step();
    faults_after_step();
    move_on();
}

static void begin(void)
{
    static const uint64_t leases_ms[] = {500, 1000, 1000, 2000, 2000, 10000};
    agenda_init(&run.agenda, 0);
    list_init(&run.memory);
    run.lease = leases_ms[below(6)] * MILLISECOND;
    run.sentinel = one_in(2);
    run.brief = !one_in(16);
    run.hosts = one_in(4) ? 3 : 2;
    trace("run", "seed %" PRIu64 ": %s, max_lease %" PRIu64 " ms, %u hosts", run.seed,
          run.sentinel ? "Sentinel" : "one address", run.lease / MILLISECOND, run.hosts);
    phase = WORKING;
    next_look = time_limit = (struct timer){0};
    run_after(&time_limit, 200 * run.lease, on_time_limit);

    /* Under Sentinel even first use has a grace period, and most runs begin their work after it. */
    uint64_t ready_at = run.sentinel ? run.lease + 50 * MILLISECOND : 50 * MILLISECOND;
    uint64_t start_at = one_in(8) ? 0 : ready_at;
    network_begin();
    checker_begin(ready_at);
    servers_begin();
    fleet_begin(start_at);
    faults_begin(start_at);
}

bool run_seed(uint64_t seed, bool unsafe, bool tracing)
{
    run = (struct run){.seed = seed, .unsafe = unsafe, .tracing = tracing, .random = seed};
    run.random = below(UINT64_MAX);
    begin();
    for (unsigned steps = 0; !run.over; steps++, totals.steps++) {
        step();
        if (steps == STEPS_MAX)
            violation("P4: %d steps without an end, so something spins", STEPS_MAX);
    }
    totals.simulated_us += true_now();
    run.tracing = false;
    fleet_end();
    servers_end();
    for (struct list *block; (block = list_pop(&run.memory));)
        free(block);
    return !run.violation[0];
}
