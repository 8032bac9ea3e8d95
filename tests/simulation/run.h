/* One run: its time, its chance and its verdict. Nothing but the seed decides what happens. */
#ifndef SIMULATION_RUN_H
#define SIMULATION_RUN_H

#include "core/world.h"

/* Machines are numbered: the applications' hosts, then Redis servers, then sentinels. */
enum { HOSTS_MAX = 3, SERVERS = 3, SENTINELS = 3 };
enum { FIRST_SERVER = HOSTS_MAX, FIRST_SENTINEL = FIRST_SERVER + SERVERS };
enum { MACHINES = FIRST_SENTINEL + SENTINELS };

struct totals {
    uint64_t steps, scripts, operations, grants, handoffs, claims, losses, simulated_us;
};

struct run {
    uint64_t seed;
    bool tracing, unsafe;

    struct agenda agenda; /* In true time, which no process can read. */
    uint64_t random;
    uint64_t digest; /* Of the time and size of every packet. */
    uint64_t lease;  /* Every engine's max_lease. */
    bool sentinel;
    bool brief; /* Callers finish as soon as they can, once the faults have healed. */
    unsigned hosts;

    uint64_t healed_at; /* When the faults so far are over. */
    bool forgot;        /* Redis has lost data, or a lock was broken. */
    bool over;
    char violation[512];
    struct list memory;
};

extern struct run run;
extern struct totals totals;

/* Returns whether every promise was kept. */
bool run_seed(uint64_t seed, bool unsafe, bool tracing);

/* Zeroed, and freed when the run ends. */
void *run_allocate(size_t size);

static inline uint64_t true_now(void)
{
    return run.agenda.now;
}

void run_after(struct timer *timer, uint64_t pause, void (*fire)(struct timer *timer));

uint64_t below(uint64_t bound);

static inline bool one_in(uint64_t odds)
{
    return below(odds) == 0;
}

/* Up to `longest`, or as often a 30th or a 900th of it, so that events come close together. */
uint64_t any_scale(uint64_t longest);

void trace_line(const char *who, const char *format, ...) PRINTF_LIKE(2);
#define trace(...) (run.tracing ? trace_line(__VA_ARGS__) : (void)0)

/* Ends the run. */
void violation(const char *format, ...) PRINTF_LIKE(1);

#endif
