/* What is to happen later: timers, and tasks for the end of the present turn. The agenda reads no
 * clock. Whoever drives it says what time it is, in monotonic microseconds. */
#ifndef DLOCK_CORE_AGENDA_H
#define DLOCK_CORE_AGENDA_H

#include "core/list.h"

#include <stdint.h>

#define MILLISECOND UINT64_C(1000)
#define SECOND UINT64_C(1000000)
#define NEVER UINT64_MAX

/* Zeroed timers and tasks are idle. Stop them before freeing their owner. */
struct timer {
    uint64_t at;
    void (*fire)(struct timer *timer); /* NULL while idle. */
    struct timer *child, *sibling, *before;
};

struct task {
    struct list link;
    void (*run)(struct task *task);
};

struct agenda {
    uint64_t now; /* Read at the start of the turn, so never later than the true time. */
    struct timer *earliest;
    struct list tasks;
};

void agenda_init(struct agenda *agenda, uint64_t now);

/* Begins a turn: sets the time and fires the timers that are due. */
void agenda_advance(struct agenda *agenda, uint64_t now);

/* Ends a turn: runs tasks until none is left. */
void agenda_settle(struct agenda *agenda);

/* When the next timer is due, or NEVER. */
uint64_t agenda_next(const struct agenda *agenda);

/* Starts a timer, or moves one that is running. */
void timer_start(struct agenda *agenda, struct timer *timer, uint64_t at,
                 void (*fire)(struct timer *timer));
void timer_stop(struct agenda *agenda, struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->fire != NULL;
}

/* Runs the task once at the end of this turn, however often it is deferred. This is how all the
 * work of a turn comes to leave in one write. */
void task_defer(struct agenda *agenda, struct task *task, void (*run)(struct task *task));

static inline void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static inline uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* How long from `now` until `at`; 0 if it has passed. */
static inline uint64_t time_until(uint64_t at, uint64_t now)
{
    return at > now ? at - now : 0;
}

#endif
