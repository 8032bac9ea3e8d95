#include "checker.h"

#include "core/bounds.h"

#include <inttypes.h>
#include <string.h>

/* A free lock reaches a waiter within a few trips. Polling would take a margin or more. */
#define WAKING_MAX (40 * MILLISECOND)

const struct span lock_names[NAMES] = {{"a", 1}, {"b", 1}, {"s", 1}};

static struct {
    struct list records;
    uint64_t highest_token[NAMES], kept_until[NAMES];
    uint64_t ready_at;
    uint64_t idle_from; /* Since then callers have waited, and no lock has been in use. */
} seen;

static struct record *record_at(struct list *node)
{
    return container_of(node, struct record, link);
}

void checker_begin(uint64_t ready_at)
{
    memset(&seen, 0, sizeof seen);
    list_init(&seen.records);
    seen.ready_at = ready_at;
}

/* What the drift of clocks may take off a span of time. */
static uint64_t tolerance(void)
{
    return run.lease / 1000;
}

/* The end of every lease, grace period, min_hold and attempt to connect that a fault left. */
static uint64_t recovered_at(void)
{
    return run.healed_at ? run.healed_at + 3 * run.lease + PATIENCE : seen.ready_at;
}

static bool covers(const struct record *record, unsigned name)
{
    return name >= record->first_name &&
           name < record->first_name + record->tenure->order.name_count;
}

static bool is_exclusive(const struct record *record)
{
    return !record->tenure->order.shared && !record->tenure->order.permits;
}

static bool within_margin(const struct record *record)
{
    return true_now() + tolerance() < record->valid_until + record->margin;
}

static void check_room(struct record *record, unsigned name)
{
    uint32_t holders = 1, permits = record->tenure->order.permits;
    list_each(node, &seen.records) {
        struct record *other = record_at(node);
        if (other == record || !other->valid_from || !covers(other, name))
            continue;
        bool conflicts = is_exclusive(record) || is_exclusive(other);
        if (conflicts)
            memcpy(other->superseded_by, record->who, sizeof record->who);
        if (!within_margin(other) || !(conflicts || (permits && ++holders > permits)))
            continue;
        if (other->valid_until > true_now())
            violation("P1: %s has '%s' while %s still does", record->who, lock_names[name].bytes,
                      other->who);
        else
            violation("P3: %s has '%s' only %" PRIu64 " us after %s lost it", record->who,
                      lock_names[name].bytes, true_now() - other->valid_until, other->who);
    }
}

static void check_grant(struct record *record, unsigned name, uint64_t token)
{
    uint64_t min_hold = record->tenure->order.min_hold_ms * MILLISECOND;
    if (token == 0 || token > INT64_MAX ||
        (is_exclusive(record) && token <= seen.highest_token[name]))
        violation("P2: %s has '%s' with token %" PRIu64 ", after %" PRIu64, record->who,
                  lock_names[name].bytes, token, seen.highest_token[name]);
    seen.highest_token[name] = later(seen.highest_token[name], token);
    if (!run.forgot && true_now() + tolerance() < seen.kept_until[name])
        violation("min_hold: %s has '%s' too early", record->who, lock_names[name].bytes);
    if (is_exclusive(record) && min_hold)
        seen.kept_until[name] = record->asked_at + min_hold;
    seen.idle_from = later(seen.idle_from, true_now() + min_hold);
}

/* A paused client's hold may be past its deadline and then turn out to have been extended. */
static void observe(struct record *record)
{
    const struct tenure *tenure = record->tenure;
    uint64_t deadline = tenure_deadline(tenure);
    if (deadline <= process_clock(record->io))
        return;
    bool first = !record->valid_from, again = record->valid_until <= true_now();
    record->valid_until = process_true_time(record->io, deadline);
    if (first)
        record->valid_from = true_now();
    if (record->superseded_by[0])
        violation("P1: the hold of %s is valid again after a grant to %s", record->who,
                  record->superseded_by);
    for (unsigned i = 0; again && i < tenure->order.name_count; i++) {
        check_room(record, record->first_name + i);
        if (first)
            check_grant(record, record->first_name + i, tenure->tokens[i]);
    }
    uint64_t max_hold = tenure->order.max_hold_ms * MILLISECOND;
    if (max_hold && record->valid_until > record->valid_from + max_hold + tolerance())
        violation("max_hold: the hold of %s is valid for too long", record->who);
}

void checker_after_step(void)
{
    list_each(node, &seen.records)
        observe(record_at(node));
}

void checker_before_step(void)
{
    const struct record *waiter = NULL;
    bool in_use = false;
    uint64_t longest_margin = run.lease / 5; /* A record's own is only the least that it can be. */
    list_each(node, &seen.records) {
        const struct record *record = record_at(node);
        if (record->tenure->state == TENURE_WAITING)
            waiter = record;
        else if (record->valid_from)
            seen.idle_from =
                later(seen.idle_from, earlier(true_now(), record->valid_until + longest_margin));
        else
            in_use = true;
    }
    if (!waiter || in_use)
        seen.idle_from = later(seen.idle_from, true_now());
    else if (true_now() > later(seen.idle_from, recovered_at()) + WAKING_MAX)
        violation("P4: %s waits, though no lock has been in use for %" PRIu64 " us", waiter->who,
                  true_now() - seen.idle_from);
}

void checker_asked(struct record *record)
{
    record->asked_at = true_now();
    record->valid_from = record->valid_until = 0;
    record->superseded_by[0] = '\0';
    list_append(&seen.records, &record->link);
}

void checker_refused(struct record *record, const dlock_error *failure)
{
    int64_t wait_ms = record->tenure->order.wait_ms;
    bool had_time = wait_ms <= 0 || (uint64_t)wait_ms * MILLISECOND > WAKING_MAX;
    bool expected =
        failure->code == DLOCK_CANCELLED || failure->code == DLOCK_CLOSED ||
        (failure->code == DLOCK_BUSY && wait_ms != DLOCK_WAIT_FOREVER) ||
        (failure->code == DLOCK_UNAVAILABLE &&
         (record->asked_at < recovered_at() || !had_time || record->tenure->order.name_count > 1));
    if (!expected)
        violation("P4: %s is refused for no reason: %s", record->who, failure->message);
    checker_ended(record);
}

void checker_lost(struct record *record, const dlock_error *cause)
{
    record->valid_until = earlier(record->valid_until, true_now());
    if (true_now() > recovered_at() && !record->tenure->order.max_hold_ms)
        violation("P4: %s loses its hold for no reason: %s", record->who, cause->message);
}

void checker_ended(struct record *record)
{
    list_remove(&record->link);
}

void checker_new_agent(unsigned host, uint64_t lease)
{
    list_each(node, &seen.records) {
        struct record *record = record_at(node);
        if (record->io->machine == host)
            record->margin = earlier(record->margin, lease / 5);
    }
}
