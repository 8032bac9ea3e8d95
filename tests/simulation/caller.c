#include "caller.h"

#include "faults.h"

#include <inttypes.h>
#include <stdlib.h>

enum feature {
    SHARED,
    SEMAPHORE,
    FAIR,
    NOTE,
    SEVERAL_NAMES,
    SECOND_NAME,
    TRY,
    TIMED_WAIT,
    CANCEL,
    MIN_HOLD,
    MAX_HOLD,
    UNCONFIRMED,
    INSPECT,
    WATCH,
    FEATURES
};

/* Each run leaves some features out, so that the others meet more often. */
static uint64_t features;

void callers_begin(void)
{
    features = below(1 << FEATURES);
    if (one_in(2))
        features &= below(1 << FEATURES);
}

static bool uses(enum feature feature)
{
    return (features >> feature & 1) && one_in(3);
}

static bool finishing(void)
{
    return run.brief && faults_over();
}

static struct caller_script *caller_of(struct timer *timer)
{
    return container_of(timer, struct caller_script, timer);
}

static void after(struct caller_script *caller, uint64_t pause, void (*next)(struct timer *timer))
{
    struct agenda *agenda = channel_agenda(caller->channel);
    timer_start(agenda, &caller->timer, agenda->now + 1 + pause, next);
}

static void acquire(struct timer *timer);

static void rest(struct caller_script *caller)
{
    after(caller, finishing() ? 0 : any_scale(run.lease), acquire);
}

static void release(struct timer *timer)
{
    struct caller_script *caller = caller_of(timer);
    trace(caller->record.who, "releases");
    checker_ended(&caller->record);
    if (!tenure_release(caller->record.tenure, !uses(UNCONFIRMED)))
        rest(caller);
}

static void on_acquired(struct tenure *tenure, const dlock_error *failure)
{
    struct caller_script *caller = tenure->owner;
    if (failure) {
        trace(caller->record.who, "fails: %s", failure->message);
        checker_refused(&caller->record, failure);
        rest(caller);
        return;
    }
    trace(caller->record.who, "is granted token %" PRIu64 " turn %" PRIu64,
          tenure->tokens[0] >> TURN_BITS, tenure->tokens[0] % (1 << TURN_BITS));
    totals.grants++;
    caller->record.margin = *caller->lease / 5;
    caller->done = caller->probe;
    uint64_t longest = finishing() ? run.lease / 30 : run.lease * (one_in(4) ? 3 : 1);
    if (!caller->probe)
        after(caller, any_scale(longest), release);
}

/* A holder may take its time to react. */
static void on_invalidated(struct tenure *tenure, const dlock_error *cause)
{
    struct caller_script *caller = tenure->owner;
    if (cause->code != DLOCK_LOST)
        return;
    trace(caller->record.who, "is told: %s", cause->message);
    totals.losses++;
    checker_lost(&caller->record, cause);
    after(caller, one_in(2) ? any_scale(run.lease) : run.lease, release);
}

static void on_released(struct tenure *tenure, const dlock_error *failure)
{
    struct caller_script *caller = tenure->owner;
    if (failure)
        trace(caller->record.who, "its release fails: %s", failure->message);
    rest(caller);
}

static void cancel(struct timer *timer)
{
    tenure_cancel(caller_of(timer)->record.tenure);
}

static uint64_t any_ms(uint64_t longest)
{
    return 1 + any_scale(longest) / MILLISECOND;
}

static struct order any_order(void)
{
    struct order order = {
        .backend = "", .names = lock_names, .name_count = 1, .wait_ms = DLOCK_WAIT_FOREVER};
    if (features >> SEMAPHORE & 1 && one_in(2)) {
        order.names += NAMES - 1;
        order.permits = one_in(5) ? 0 : 2;
    } else {
        order.shared = uses(SHARED);
        order.name_count += uses(SEVERAL_NAMES);
        order.names += order.name_count == 1 && uses(SECOND_NAME);
    }
    order.fair = uses(FAIR);
    order.note = span_of(uses(NOTE) ? "a note" : "");
    if (uses(TRY))
        order.wait_ms = 0;
    else if (uses(TIMED_WAIT))
        order.wait_ms = (int64_t)any_ms(2 * run.lease);
    if (uses(MIN_HOLD))
        order.min_hold_ms = any_ms(run.lease * 3 / 2);
    if (uses(MAX_HOLD))
        order.max_hold_ms = order.min_hold_ms + any_ms(2 * run.lease);
    return order;
}

/* These change what is stored, and so what the locks' own calls meet. The answers are ignored. */
static void look_inside(struct channel *channel, struct span name)
{
    Dlock__V1__Inspect inspect = DLOCK__V1__INSPECT__INIT;
    Dlock__V1__Watch watch = DLOCK__V1__WATCH__INIT;
    inspect.name = watch.name = field_of_span(name);
    if (channel->open && uses(INSPECT))
        channel_send(channel, ++channel->last_id, DLOCK__V1__REQUEST__BODY_INSPECT, &inspect);
    if (channel->open && uses(WATCH) && one_in(4))
        channel_send(channel, ++channel->last_id, DLOCK__V1__REQUEST__BODY_WATCH, &watch);
}

static void drop(struct record *record)
{
    checker_ended(record);
    if (record->tenure)
        tenure_drop(record->tenure);
    record->tenure = NULL;
}

static void acquire(struct timer *timer)
{
    static const struct tenure_events events = {on_acquired, on_invalidated, on_released};
    struct caller_script *caller = caller_of(timer);
    struct record *record = &caller->record;
    drop(record);
    caller->done = !caller->probe && (caller->acquires_left-- == 0 || finishing());
    if (caller->done)
        return;
    struct order order = any_order();
    if (caller->probe)
        order = (struct order){"", lock_names, NAMES, .wait_ms = DLOCK_WAIT_FOREVER, .note = {""}};
    trace(record->who,
          "asks for %zu from '%s': wait %" PRId64 " shared %d permits %u fair %d min_hold %" PRIu64
          " max_hold %" PRIu64,
          order.name_count, order.names->bytes, order.wait_ms, order.shared, order.permits,
          order.fair, order.min_hold_ms, order.max_hold_ms);
    totals.operations++;
    record->first_name = (unsigned)(order.names - lock_names);
    if (tenure_start(&record->tenure, caller->channel, &order, &events, caller, NULL))
        abort();
    checker_asked(record);
    if (!caller->probe && uses(CANCEL))
        after(caller, any_scale(run.lease / 2), cancel);
    look_inside(caller->channel, order.names[0]);
}

void caller_start(struct caller_script *caller, uint64_t pause)
{
    caller->acquires_left = 1 + (unsigned)below(4);
    after(caller, pause + any_scale(run.lease / 2), acquire);
}

void caller_stop(struct caller_script *caller)
{
    timer_stop(channel_agenda(caller->channel), &caller->timer);
    drop(&caller->record);
    caller->done = true;
}
