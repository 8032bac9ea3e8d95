/* Invariant: once a client may believe in a hold, its entries are released only when that client
 * releases or closes, or a margin after it can last have believed. */
#include "core/hold.h"

#include "core/bounds.h"
#include "core/hold_record.h"
#include "core/stake.h"

static struct hold *hold_of_timer(struct timer *timer)
{
    return container_of(timer, struct hold, timer);
}

static void set_timer(struct hold *hold, uint64_t at, void (*fire)(struct timer *timer))
{
    if (at == NEVER)
        timer_stop(route_agenda(hold->route), &hold->timer);
    else
        timer_start(route_agenda(hold->route), &hold->timer, at, fire);
}

/* From here on, renewals no longer extend the hold. */
static void leave_stake(struct hold *hold)
{
    if (!hold->stake)
        return;
    hold->deadline = later(hold->deadline, hold->stake->told);
    stake_leave(hold->stake);
    hold->stake = NULL;
}

/* Last name first, so that whoever is handed the first finds the rest free. */
static uint16_t leave_queues(struct hold *hold, enum leaving how)
{
    uint16_t unconfirmed = 0;
    for (size_t i = hold->part_count; i-- > 0;)
        unconfirmed += queue_leave(&hold->parts[i], how);
    return unconfirmed;
}

static void end(struct hold *hold, enum leaving how)
{
    leave_stake(hold);
    hold_move(hold, HOLD_RELEASING);
    hold->progress = leave_queues(hold, how);
    if (hold->progress > 0)
        return;
    if (how == LEAVE_CONFIRMED)
        request_answer(&hold->request, NULL);
    hold_free(hold);
}

void hold_part_released(struct part *part, const dlock_error *outcome, bool lease_ended)
{
    struct hold *hold = part->hold;
    if (outcome) {
        dlock_error failure = *outcome;
        if (lease_ended)
            error_unconfirmed(&failure, outcome->message);
        request_answer(&hold->request, &failure);
    } else if (--hold->progress == 0) {
        request_answer(&hold->request, NULL);
    } else {
        return;
    }
    hold_free(hold);
}

/* Losing */

static void on_margin_passed(struct timer *timer)
{
    struct hold *hold = hold_of_timer(timer);
    /* A stopping engine's successor may have claimed it, on a server that we cannot see. */
    if (hold->route->phase == ROUTE_OPEN)
        end(hold, LEAVE_QUIETLY);
}

static void end_a_margin_after(struct hold *hold, uint64_t notice)
{
    uint64_t at = earlier(notice, hold->limit) + hold->margin_ms * MILLISECOND;
    set_timer(hold, at, on_margin_passed);
}

static void lose(struct hold *hold, const dlock_error *cause)
{
    struct session *session = hold->request.session;
    dlock_error loss;
    error_lost(&loss, part_name(&hold->parts[0]), cause->message);
    if (session && hold->state == HOLD_CLAIMING)
        session->events->failed(session, hold->request.id, &loss);
    else if (session)
        session->events->lost(session, hold->request.id, &loss);
    leave_stake(hold);
    hold_move(hold, HOLD_LOST);
    end_a_margin_after(hold, hold->deadline);
}

static void lose_because(struct hold *hold, const char *reason)
{
    dlock_error cause;
    error_set(&cause, DLOCK_LOST, "%s", reason);
    lose(hold, &cause);
}

static void on_limit(struct timer *timer)
{
    lose_because(hold_of_timer(timer), MAX_HOLD_REASON);
}

/* Waiting */

void hold_part_failed(struct part *part, const dlock_error *failure)
{
    struct hold *hold = part->hold;
    hold->route->stats.busy += failure->code == DLOCK_BUSY;
    hold->route->stats.unavailable += failure->code == DLOCK_UNAVAILABLE;
    request_answer(&hold->request, failure);
    end(hold, LEAVE_UNUSED);
}

static void join_next_queue(struct hold *hold)
{
    dlock_error failure;
    struct part *part = &hold->parts[hold->progress];
    if (queue_join(part, &failure))
        hold_part_failed(part, &failure);
}

static void on_wait_over(struct timer *timer)
{
    struct hold *hold = hold_of_timer(timer);
    struct backend *backend = hold->route->backend;
    struct part *part = &hold->parts[hold->progress];
    if (hold->waits_forever && backend->reached)
        return;
    dlock_error failure;
    if (part_contended(part) && backend->ops->obstacle(backend, part_name(part), &failure) == 0)
        error_set(&failure, DLOCK_BUSY,
                  "'%.200s' was held by others for the whole wait: wait longer, or see who has it "
                  "with `dlock status`",
                  part_name(part));
    else
        route_silence(hold->route, part_name(part), &failure);
    hold_part_failed(part, &failure);
}

static void announce(struct hold *hold)
{
    hold->stake = stake_join(hold);
    if (!hold->stake) {
        lose_because(hold, "the engine ran out of memory");
        return;
    }
    set_timer(hold, hold->limit, on_limit);
    hold_announce(hold);
}

static void grant(struct hold *hold)
{
    if (hold->state == HOLD_WAITING && hold->limit != NEVER)
        hold->limit += route_now(hold->route);
    hold_move(hold, HOLD_HELD);
    if (hold->request.session)
        announce(hold);
    else
        end_a_margin_after(hold, hold->deadline);
}

void hold_part_granted(struct part *part)
{
    struct hold *hold = part->hold;
    struct session *session = hold->request.session;
    /* A closing session's other holds hand on to this one just before its own turn to end. */
    if (hold->state == HOLD_LOST || (session && session->closing))
        return;
    if (++hold->progress == hold->part_count)
        grant(hold);
    else if (hold->state == HOLD_WAITING)
        join_next_queue(hold);
}

void hold_part_lost(struct part *part, const dlock_error *cause)
{
    struct hold *hold = part->hold;
    if (hold->state == HOLD_WAITING) {
        /* Keeping a later name while waiting for an earlier one could deadlock. */
        leave_queues(hold, LEAVE_UNUSED);
        hold->progress = 0;
        join_next_queue(hold);
    } else if (hold->state != HOLD_LOST) {
        lose(hold, cause);
    }
}

/* The client's requests */

static void on_request_end(struct request *request, enum request_end why)
{
    struct hold *hold = container_of(request, struct hold, request);
    request_leave(request);
    if (hold->state == HOLD_RELEASING) {
        hold_free(hold);
    } else if (hold->state == HOLD_WAITING || (why == REQUEST_CANCELLED && hold->attempt == 0)) {
        end(hold, LEAVE_UNUSED);
    } else if (why != REQUEST_CLIENT_DROPPED) {
        end(hold, LEAVE_QUIETLY);
    } else if (hold->state != HOLD_LOST) {
        leave_stake(hold);
        end_a_margin_after(hold, hold->deadline);
    }
}

static int join_session(struct hold *hold, struct session *session, uint64_t id, dlock_error *error)
{
    hold->request.end = on_request_end;
    return request_join(&hold->request, session, id, error);
}

static struct hold *find(struct session *session, uint64_t id)
{
    struct request *request = session_find(session, id);
    return request && request->end == on_request_end ? container_of(request, struct hold, request)
                                                     : NULL;
}

int hold_acquire(struct session *session, uint64_t id, const struct order *order,
                 dlock_error *error)
{
    struct hold *hold = NULL;
    int code = hold_new(&hold, session, order, error);
    if (code)
        return code;
    if ((code = join_session(hold, session, id, error))) {
        hold_free(hold);
        return code;
    }
    struct backend *backend = hold->route->backend;
    backend->world->random(backend->world, &hold->secret, sizeof hold->secret);
    hold->limit = order->max_hold_ms ? order->max_hold_ms * MILLISECOND : NEVER;
    hold->waits_forever = order->wait_ms == DLOCK_WAIT_FOREVER;
    hold_move(hold, HOLD_WAITING);
    set_timer(hold, wait_end(order->wait_ms, hold->since, backend->reached), on_wait_over);
    join_next_queue(hold);
    return DLOCK_OK;
}

int hold_release(struct session *session, uint64_t id, bool confirmed, dlock_error *error)
{
    struct hold *hold = find(session, id);
    if (hold && hold->state == HOLD_RELEASING)
        return DLOCK_OK;
    bool held = hold && (hold->state == HOLD_HELD || hold->state == HOLD_CLAIMING);
    if (hold)
        end(hold, hold->state == HOLD_WAITING ? LEAVE_UNUSED
                  : held && confirmed         ? LEAVE_CONFIRMED
                                              : LEAVE_QUIETLY);
    if (held || !confirmed)
        return DLOCK_OK;
    return error_set(error, DLOCK_LOST,
                     "the lock was no longer held at its release: check the work that it guarded");
}

void hold_confirm_loss(struct session *session, uint64_t id)
{
    struct hold *hold = find(session, id);
    if (!hold || hold->state == HOLD_WAITING || hold->state == HOLD_RELEASING)
        return;
    if (hold->state != HOLD_LOST)
        lose_because(hold, "its deadline passed");
    hold->deadline = earlier(hold->deadline, route_now(hold->route));
    end_a_margin_after(hold, hold->deadline);
}

/* Claims */

static void on_claim_overdue(struct timer *timer)
{
    struct hold *hold = hold_of_timer(timer);
    dlock_error cause;
    route_silence(hold->route, part_name(&hold->parts[0]), &cause);
    error_set(&cause, DLOCK_LOST, "it could not be claimed from the last agent in time: %s",
              cause.message);
    lose(hold, &cause);
}

static void await_claims(struct hold *hold)
{
    set_timer(hold, earlier(hold->deadline, hold->limit), on_claim_overdue);
}

/* The client has come back to the engine that has its hold. No other engine can have moved the
 * entry unless an attempt went unseen. */
static int take_back(struct hold *hold, struct session *session, uint64_t id,
                     const struct ticket_head *head, uint32_t attempt, dlock_error *error)
{
    if (!hold || (hold->state != HOLD_HELD && hold->state != HOLD_CLAIMING) ||
        hold->secret != head->secret || attempt != hold->attempt + 1)
        return error_set(error, DLOCK_LOST,
                         "the lock was lost while the client had no connection, so stop the work "
                         "that it guards");
    if (hold->request.session)
        on_request_end(&hold->request, REQUEST_CLIENT_DROPPED);
    int code = join_session(hold, session, id, error);
    if (code)
        return code;
    hold->attempt = attempt;
    for (size_t i = 0; i < hold->part_count; i++)
        queue_mark_claimed(&hold->parts[i]);
    if (hold->state == HOLD_HELD)
        announce(hold);
    else
        await_claims(hold);
    return DLOCK_OK;
}

static void claim_parts(struct hold *hold, struct span ticket)
{
    uint64_t keep_until = hold->deadline + hold->margin_ms * MILLISECOND;
    hold_move(hold, HOLD_CLAIMING);
    await_claims(hold);
    for (size_t i = 0; i < hold->part_count; i++) {
        struct ticket_part proof;
        dlock_error failure;
        ticket_read_part(&proof, ticket, i);
        if (queue_claim(&hold->parts[i], &proof, keep_until, &failure)) {
            lose(hold, &failure);
            return;
        }
    }
}

static bool known_here(const struct hold *hold, struct span ticket, struct hold **user)
{
    for (size_t i = 0; i < hold->part_count; i++) {
        struct ticket_part proof;
        struct part *part = NULL;
        ticket_read_part(&proof, ticket, i);
        if (queue_knows(&hold->parts[i], proof.id, &part)) {
            *user = part ? part->hold : NULL;
            return true;
        }
    }
    return false;
}

int hold_claim(struct session *session, uint64_t id, const struct order *order,
               const struct claim *claim, dlock_error *error)
{
    struct hold *hold = NULL;
    int code = hold_new(&hold, session, order, error);
    if (code)
        return code;
    struct ticket_head head;
    struct hold *user = NULL;
    hold->deadline = session_our_time(session, claim->valid_until);
    if (!ticket_read_head(&head, claim->ticket, hold->part_count) || claim->attempt == 0 ||
        head.margin_ms > LEASE_MAX / MILLISECOND || hold->deadline > hold->since + 2 * LEASE_MAX) {
        code =
            error_set(error, DLOCK_INVALID,
                      "the claim is malformed: send the hold's own ticket, request and deadline");
    } else if (known_here(hold, claim->ticket, &user)) {
        code = take_back(user, session, id, &head, claim->attempt, error);
    } else if ((code = join_session(hold, session, id, error)) == DLOCK_OK) {
        hold->secret = head.secret;
        hold->attempt = claim->attempt;
        hold->margin_ms = (uint32_t)later(hold->margin_ms, head.margin_ms);
        hold->limit = claim->limit ? session_our_time(session, claim->limit) : NEVER;
        claim_parts(hold, claim->ticket);
        return DLOCK_OK;
    }
    hold_free(hold);
    return code;
}
