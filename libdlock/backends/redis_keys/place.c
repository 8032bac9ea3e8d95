/* Invariant: an entry is granted only while a majority is known to keep its key until a margin
 * after the lease's deadline, and a key that a holder may rely on is deleted only by its release.
 *
 * Each attempt to take the keys is a round. The script refuses an earlier round's operations, so
 * an undo that arrives late cannot delete what a later round has taken. */
#include "backends/redis_keys/keys.h"
#include "backends/redlock/redlock.h"

#include <stdlib.h>
#include <string.h>

/* Once a majority has answered and is split, how long the others have to settle it. */
#define STRAGGLER_WAIT (20 * MILLISECOND)
#define STRAGGLER_WAIT_OF_TRY (250 * MILLISECOND)

struct tally {
    size_t yes, no, answered;
    size_t missing;    /* Found so at some time in this renewal. */
    size_t awaited;    /* Silent so far, but within reach. */
    uint64_t fresh_at; /* For a majority; 0 without one. */
    enum key_verdict blocker;
};

static struct agenda *agenda_of(const struct key_place *place)
{
    return keys_agenda(place->keys);
}

struct key_place *key_place_new(struct keys *keys, struct entry *entry)
{
    size_t size = sizeof(struct key_place) + keys->voter_count * sizeof(struct ballot);
    size_t name_size = strlen(entry->name) + 1;
    struct key_place *place = calloc(1, size + name_size);
    if (!place)
        return NULL;
    place->keys = keys;
    place->entry = entry;
    place->references = 1;
    place->name = memcpy((char *)place + size, entry->name, name_size);
    memcpy(place->id, entry->id, sizeof place->id);
    for (size_t i = 0; i < keys->voter_count; i++)
        place->ballots[i].place = place;
    return place;
}

void key_place_put(struct key_place *place)
{
    if (--place->references == 0)
        free(place);
}

/* Phases */

static void enter(struct key_place *place, enum key_phase phase)
{
    place->phase = (uint8_t)phase;
    place->since = agenda_of(place)->now;
    timer_stop(agenda_of(place), &place->timer);
    for (size_t i = 0; i < place->keys->voter_count; i++) {
        struct ballot *ballot = &place->ballots[i];
        bool deletes = phase == PHASE_WAITING || phase == PHASE_RELEASING;
        ballot->fresh_at = 0;
        ballot->verdict = deletes && !ballot->touched ? KEY_MISSING : KEY_UNHEARD;
        if (phase == PHASE_DROPPED || ballot->verdict == KEY_MISSING)
            ballot_withdraw(ballot);
        else
            ballot_send(ballot);
    }
}

void key_place_take(struct key_place *place)
{
    place->round++;
    place->number = 0;
    place->woken = false;
    enter(place, PHASE_TAKING);
}

void key_place_claim(struct key_place *place)
{
    place->number = place->entry->number;
    place->attempt = place->entry->attempt;
    place->granted = true;
    for (size_t i = 0; i < place->keys->voter_count; i++)
        place->ballots[i].touched = true;
    enter(place, PHASE_CLAIMING);
}

static void on_stamp_overdue(struct timer *timer)
{
    key_place_lose(container_of(timer, struct key_place, timer), "a majority did not answer");
}

void key_place_stamp(struct key_place *place, uint64_t number)
{
    place->number = number;
    for (size_t i = 0; i < place->keys->voter_count; i++)
        place->ballots[i].outdated = true;
    enter(place, PHASE_STAMPING);
    if (!place->granted)
        timer_start(agenda_of(place), &place->timer,
                    place->since + 2 * backend_margin(&place->keys->backend), on_stamp_overdue);
}

static void leave_renewals(struct key_place *place)
{
    if (list_linked(&place->link))
        renewal_check_soon(place->keys);
    list_remove(&place->link);
}

/* The place may be freed. */
static void detach(struct key_place *place)
{
    if (place->keys->last_released == place)
        place->keys->last_released = NULL;
    timer_stop(agenda_of(place), &place->timer);
    key_vigil_end(place);
    leave_renewals(place);
    place->entry = NULL;
    key_place_put(place);
}

static void close_entry(struct key_place *place, const dlock_error *outcome)
{
    struct entry *entry = place->entry;
    detach(place);
    entry_closed(entry, outcome);
}

void key_place_forget(struct key_place *place)
{
    enter(place, PHASE_DROPPED);
    detach(place);
}

/* Keys that were never granted go at once. Others must outlast the notice to their holder. */
static void give_up(struct key_place *place, const dlock_error *cause)
{
    enter(place, place->granted ? PHASE_DROPPED : PHASE_RELEASING);
    close_entry(place, cause);
}

void key_place_lose(struct key_place *place, const char *reason)
{
    dlock_error cause;
    error_set(&cause, DLOCK_LOST, "%s", reason);
    give_up(place, &cause);
}

static void on_withdrawn(struct timer *timer)
{
    close_entry(container_of(timer, struct key_place, timer), NULL);
}

void key_place_release(struct key_place *place)
{
    key_vigil_end(place);
    leave_renewals(place);
    enter(place, PHASE_RELEASING);
    if (place->granted)
        lease_adopt(&place->keys->lease, place->entry);
    else
        timer_start(agenda_of(place), &place->timer, place->since, on_withdrawn);
}

/* Counting */

static bool is_yes(const struct key_place *place, size_t index)
{
    uint64_t fresh_at = place->ballots[index].fresh_at;
    return fresh_at && (place->phase != PHASE_TAKING ||
                        redlock_quarantine_end(&place->keys->voters[index]) <= fresh_at);
}

static struct tally count(const struct key_place *place)
{
    struct keys *keys = place->keys;
    struct tally tally = {0};
    for (size_t i = 0; i < keys->voter_count; i++) {
        const struct ballot *ballot = &place->ballots[i];
        tally.answered += ballot->verdict != KEY_UNHEARD;
        tally.no += ballot->verdict >= KEY_MISSING;
        tally.missing += ballot->was_missing;
        tally.awaited += ballot->verdict == KEY_UNHEARD && !list_linked(&ballot->link);
        if (ballot->verdict >= KEY_HELD && ballot->verdict <= KEY_FOREIGN &&
            (!tally.blocker || tally.blocker == KEY_CONTESTED))
            tally.blocker = ballot->verdict;
        if (!is_yes(place, i))
            continue;
        tally.yes++;
        size_t as_fresh = 0;
        for (size_t j = 0; j < keys->voter_count; j++)
            as_fresh += is_yes(place, j) && place->ballots[j].fresh_at >= ballot->fresh_at;
        if (as_fresh >= keys->majority)
            tally.fresh_at = later(tally.fresh_at, ballot->fresh_at);
    }
    return tally;
}

/* Whether the answers took so long that the lease has moved on without these keys. */
static bool stale(const struct keys *keys, uint64_t fresh_at)
{
    return fresh_at < keys->confirmed_from || keys_valid_until(keys, fresh_at) <= keys_now(keys);
}

static void hold(struct key_place *place)
{
    struct keys *keys = place->keys;
    timer_stop(agenda_of(place), &place->timer);
    key_vigil_end(place);
    place->phase = PHASE_HELD;
    place->granted = true;
    keys->highest_number = later(keys->highest_number, place->number);
    renewal_note(place);
    lease_adopt(&keys->lease, place->entry);
    entry_granted(place->entry, place->number);
}

static void end_round(struct key_place *place, const struct tally *tally, uint64_t left)
{
    /* Redlock's contenders can all fall short, and then nobody has the lock. */
    bool split = keys_by_majority(place->keys) && tally->blocker == KEY_CONTESTED;
    if (place->entry->terms.try_only && tally->blocker && !split) {
        dlock_error busy;
        error_set(&busy, DLOCK_BUSY, "'%.200s' is held by %s: try later, or wait for it",
                  place->name, tally->blocker == KEY_FOREIGN ? "another client" : "another caller");
        give_up(place, &busy);
        return;
    }
    enter(place, PHASE_WAITING);
    key_vigil_wait(place, split || !tally->blocker ? KEY_UNHEARD : tally->blocker, left);
    if (tally->blocker)
        entry_queued(place->entry);
}

static void on_stragglers_overdue(struct timer *timer)
{
    struct key_place *place = container_of(timer, struct key_place, timer);
    struct tally tally = count(place);
    end_round(place, &tally, 0);
}

static void judge_take(struct key_place *place, uint64_t left)
{
    struct keys *keys = place->keys;
    struct tally tally = count(place);
    dlock_error misfit;
    if (tally.answered == keys->majority)
        keys->round_trip = earlier(keys_now(keys) - place->since, STRAGGLER_WAIT_OF_TRY);
    if (redlock_misfit(keys, &misfit)) {
        give_up(place, &misfit);
    } else if (tally.fresh_at && stale(keys, tally.fresh_at)) {
        key_place_take(place);
    } else if (tally.fresh_at) {
        place->fresh_at = tally.fresh_at;
        if (keys_by_majority(keys))
            key_place_stamp(place, place->number);
        else
            hold(place);
    } else if (tally.answered < keys->majority) {
        return;
    } else if (tally.yes + tally.awaited < keys->majority) {
        end_round(place, &tally, left);
    } else if (!timer_running(&place->timer)) {
        uint64_t least = place->entry->terms.try_only ? STRAGGLER_WAIT_OF_TRY : STRAGGLER_WAIT;
        /* The wait grows, since a slow server may be the only way past a dead holder's key. */
        uint64_t wait = later(least << earlier(place->failures / 2, 4), 2 * keys->round_trip);
        timer_start(agenda_of(place), &place->timer, keys_now(keys) + wait, on_stragglers_overdue);
    }
}

/* For keys that are being stamped, claimed or renewed. */
static void judge_tenure(struct key_place *place)
{
    struct keys *keys = place->keys;
    struct tally tally = count(place);
    bool lapsed =
        place->phase != PHASE_CLAIMING && keys_valid_until(keys, place->fresh_at) <= keys_now(keys);
    if (tally.no >= keys->majority || tally.missing >= keys->majority) {
        key_place_lose(place, place->phase == PHASE_CLAIMING
                                  ? "its key has expired, was broken, or belongs to another"
                                  : "Redis no longer has its key, after a restart, failover, "
                                    "eviction or deletion");
    } else if (lapsed) {
        key_place_lose(place, "its key could not be renewed in time");
    } else if (tally.fresh_at && place->phase == PHASE_HELD) {
        place->fresh_at = later(place->fresh_at, tally.fresh_at);
        renewal_note(place);
    } else if (tally.fresh_at && stale(keys, tally.fresh_at)) {
        if (place->phase == PHASE_CLAIMING)
            key_place_claim(place);
        else
            key_place_stamp(place, place->number);
    } else if (tally.fresh_at) {
        place->fresh_at = tally.fresh_at;
        hold(place);
    }
}

static void judge_release(struct key_place *place)
{
    struct tally tally = count(place);
    if (!place->granted || tally.answered < place->keys->majority)
        return;
    dlock_error lost;
    if (tally.no < tally.answered) {
        close_entry(place, NULL);
        return;
    }
    error_set(&lost, DLOCK_LOST,
              "Redis no longer had the key of '%.200s' at its release: check the work that it "
              "guarded",
              place->name);
    close_entry(place, &lost);
}

/* Hearing */

static bool current(const struct sent_op *op)
{
    const struct key_place *place = op->ballot->place;
    bool led_here = place->phase == PHASE_HELD && op->phase != PHASE_TAKING;
    return op->round == place->round && (op->phase == place->phase || led_here);
}

static void hear_tenure(struct ballot *ballot, enum key_op kind, const redisReply *detail)
{
    struct key_place *place = ballot->place;
    bool missing = ballot->verdict == KEY_MISSING;
    ballot->was_missing |= missing || ballot->verdict == KEY_CREATED;
    ballot->outdated |= ballot->verdict >= KEY_MISSING;
    /* While a majority has it, a server that lacks the key gets it, and may then stand in for
     * another that fails. */
    if (missing && kind == KEY_RENEW && keys_by_majority(place->keys))
        ballot_send(ballot);
    judge_tenure(place);
    if (ballot->verdict == KEY_REVOKED && place->entry && place->phase == PHASE_HELD)
        entry_revoked(place->entry, redis_text(detail));
}

void key_place_hear(const struct sent_op *op, uint64_t sent_at, enum key_verdict verdict,
                    const redisReply *detail)
{
    struct ballot *ballot = op->ballot;
    struct key_place *place = ballot->place;
    if (!current(op) || !place->entry)
        return;
    ballot->verdict = (uint8_t)verdict;
    ballot->fresh_at = verdict < KEY_MISSING ? sent_at : 0;
    if (place->phase == PHASE_TAKING) {
        if (verdict == KEY_OURS)
            place->number = later(place->number, redis_number(detail));
        else
            ballot->touched = ballot->doubted;
        judge_take(place, verdict == KEY_OURS ? 0 : redis_number(detail) * MILLISECOND);
    } else if (place->phase == PHASE_RELEASING) {
        if (ballot->repeated)
            ballot->verdict = KEY_OURS;
        judge_release(place);
    } else if (place->phase != PHASE_WAITING) {
        hear_tenure(ballot, op->kind, detail);
    }
}

/* After a lease the key has expired anyway. Without this limit, a server that keeps refusing would
 * cost memory and retries for every lock that was ever released. */
static bool retries_release(struct key_place *place)
{
    if (keys_now(place->keys) < place->since + place->keys->backend.lease_us)
        return true;
    if (place->entry) {
        dlock_error unconfirmed;
        error_unconfirmed(&unconfirmed, "Redis kept failing to delete its key");
        close_entry(place, &unconfirmed);
    }
    return false;
}

bool key_place_fail(const struct sent_op *op, const dlock_error *error)
{
    struct ballot *ballot = op->ballot;
    struct key_place *place = ballot->place;
    if (!current(op))
        return false;
    if (place->phase == PHASE_RELEASING)
        return retries_release(place);
    if (place->phase != PHASE_TAKING || error->code == DLOCK_UNAVAILABLE)
        return true;
    ballot->verdict = KEY_FAILED;
    size_t failed = 0;
    for (size_t i = 0; i < place->keys->voter_count; i++)
        failed += place->ballots[i].verdict == KEY_FAILED;
    if (failed >= place->keys->majority)
        give_up(place, error);
    else
        judge_take(place, 0);
    return false;
}
