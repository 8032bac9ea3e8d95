#include "core/rig.h"

static struct told *hold(struct order order)
{
    struct told *told = rig_acquire(0, 1, order);
    rig_grant(0, 7);
    return told;
}

/* Lets time pass with the lease in good health, and checks when the entry is released. */
static void assert_released_after(size_t entry, uint64_t duration)
{
    for (uint64_t left = duration - 1; left > 0; left -= earlier(left, SECOND)) {
        rig_pass(earlier(left, SECOND));
        rig_confirm();
    }
    assert_false(rig.asked[entry].released);
    rig_pass(1);
    assert_true(rig.asked[entry].released);
}

static void a_wait_ends_busy_only_if_someone_is_known_to_be_ahead(void **state)
{
    struct told *unanswered = rig_acquire(0, 1, (struct order){.wait_ms = 100});
    struct told *queued = rig_acquire(0, 2, (struct order){.wait_ms = 200});
    struct told *cut_off = rig_acquire(0, 3, (struct order){.wait_ms = 300});
    rig_pass(100 * MILLISECOND);
    entry_queued(rig.asked[0].entry);
    rig_pass(100 * MILLISECOND);
    rig.obstacle = DLOCK_UNAVAILABLE;
    rig_pass(100 * MILLISECOND);
    assert_int_equal(unanswered->failure, DLOCK_UNAVAILABLE);
    assert_int_equal(queued->failure, DLOCK_BUSY);
    assert_int_equal(cut_off->failure, DLOCK_UNAVAILABLE);
}

static void a_holder_on_this_host_is_known_to_be_ahead(void **state)
{
    hold((struct order){.shared = true});
    struct told *writer = rig_acquire(1, 1, (struct order){.wait_ms = 1});
    struct told *reader = rig_acquire(1, 2, (struct order){.wait_ms = 1, .shared = true});
    rig_pass(MILLISECOND);
    assert_int_equal(writer->failure, DLOCK_BUSY);
    assert_int_equal(reader->failure, DLOCK_UNAVAILABLE);
}

static void deadlines_follow_a_clock_that_fell_behind_but_not_a_late_request(void **state)
{
    struct session *session = &rig.clients[0].session;
    hold(RIG_PLAIN);
    for (int late_request = 0; late_request < 2; late_request++) {
        session_see_clock(session, rig_now() - 5 * SECOND);
        rig_pass(RIG_MARGIN);
        rig_confirm();
        assert_int_equal(rig.clients[0].deadline, rig_now() + RIG_VALIDITY);
        session_see_clock(session, rig_now());
    }
    for (int renewal = 0; renewal < 2; renewal++) {
        session_see_clock(session, rig_now() - 5 * SECOND);
        rig_pass(RIG_MARGIN);
        rig_confirm();
    }
    assert_int_equal(rig.clients[0].deadline, rig_now() - 5 * SECOND + RIG_VALIDITY);
}

static void an_endless_wait_fails_on_a_server_that_never_answered(void **state)
{
    rig.backend.reached = false;
    struct told *told = rig_acquire(0, 1, RIG_PLAIN);
    rig_pass(3 * SECOND);
    assert_int_equal(told->failure, DLOCK_UNAVAILABLE);
}

static void a_closed_clients_hold_goes_at_once_and_never_to_its_own_waiters(void **state)
{
    hold(RIG_PLAIN);
    struct told *own = rig_acquire(0, 2, RIG_PLAIN);
    struct told *other = rig_acquire(1, 1, RIG_PLAIN);
    rig_close(0, REQUEST_CLIENT_CLOSED);
    assert_int_equal(own->token, 0);
    assert_true(other->token > 7 << TURN_BITS);
}

static void a_dropped_clients_hold_stays_for_its_deadline_and_margin(void **state)
{
    hold(RIG_PLAIN);
    rig_close(0, REQUEST_CLIENT_DROPPED);
    assert_released_after(0, RIG_VALIDITY + RIG_MARGIN);
}

static void a_broken_hold_stays_until_its_silent_holder_must_know(void **state)
{
    struct told *told = hold(RIG_PLAIN);
    entry_revoked(rig.asked[0].entry, "broken");
    assert_true(told->lost);
    assert_released_after(0, RIG_VALIDITY + RIG_MARGIN);
    assert_int_equal(rig.clients[0].deadline, 0);
}

static void a_confirmed_loss_frees_the_lock_a_margin_later(void **state)
{
    hold(RIG_PLAIN);
    hold_confirm_loss(&rig.clients[0].session, 1);
    assert_released_after(0, RIG_MARGIN);
    assert_int_equal(rig_release(0, 1), DLOCK_LOST);
}

static void max_hold_caps_the_deadline(void **state)
{
    struct told *told = hold((struct order){.max_hold_ms = 1000});
    assert_int_equal(told->limit, rig_now() + SECOND);
    assert_released_after(0, SECOND + RIG_MARGIN);
    assert_true(told->lost);
}

static void min_hold_does_not_outlast_a_grant_that_nobody_saw(void **state)
{
    hold((struct order){.min_hold_ms = 5000});
    session_cancel(&rig.clients[0].session, 1);
    assert_int_equal(rig.asked[0].entry->terms.min_hold_ms, 0);
}

static void a_client_cannot_release_anothers_hold(void **state)
{
    hold(RIG_PLAIN);
    assert_int_equal(rig_release(1, 1), DLOCK_LOST);
    assert_false(rig.asked[0].released);
}

static void a_release_cut_short_by_the_lease_is_unconfirmed_not_lost(void **state)
{
    struct told *told = hold(RIG_PLAIN);
    rig_release(0, 1);
    rig_pass(RIG_VALIDITY);
    assert_int_equal(told->failure, DLOCK_UNAVAILABLE);
}

static void several_names_are_taken_in_byte_order_and_given_back_on_failure(void **state)
{
    static const struct span names[] = {{"b", 1}, {"a", 1}, {"b", 1}};
    struct told *told = rig_acquire(0, 1, (struct order){.names = names, .name_count = 3});
    assert_string_equal(rig.asked[0].entry->name, "a");
    assert_int_equal(rig.asked_count, 1);
    rig_grant(0, 7);
    assert_string_equal(rig.asked[1].entry->name, "b");
    rig_close_entry(1, DLOCK_INVALID);
    assert_int_equal(told->failure, DLOCK_INVALID);
    assert_true(rig.asked[0].released);
}

static void losing_an_earlier_name_while_waiting_starts_again(void **state)
{
    static const struct span names[] = {{"b", 1}, {"a", 1}};
    struct told *told = rig_acquire(0, 1, (struct order){.names = names, .name_count = 2});
    rig_grant(0, 7);
    rig_close_entry(0, DLOCK_LOST);
    assert_true(rig.asked[1].released);
    rig_grant(2, 8);
    rig_grant(3, 9);
    assert_int_equal(told->token, 9 << TURN_BITS);
    assert_false(told->lost);
}

/* Gives a ticket for an entry that this engine no longer knows, as after a restart. */
static struct told *hold_from_another_engine(void)
{
    struct told *told = hold(RIG_PLAIN);
    rig_release(0, 1);
    rig_close_entry(0, DLOCK_OK);
    return told;
}

static void a_claim_keeps_its_token_and_is_never_handed_on(void **state)
{
    struct told *old = hold_from_another_engine();
    assert_int_equal(rig_claim(1, 1, old, 1), DLOCK_OK);
    assert_true(rig.asked[1].claimed);
    assert_int_equal(rig.asked[1].entry->keep_until, old->valid_until + RIG_MARGIN);
    rig_grant(1, 7);
    assert_int_equal(rig.clients[1].told[1].token, old->token);
    struct told *waiter = rig_acquire(2, 1, RIG_PLAIN);
    rig_release(1, 1);
    assert_int_equal(waiter->token, 0);
}

static void a_claim_with_no_answer_is_lost_at_the_old_deadline(void **state)
{
    rig_claim(1, 1, hold_from_another_engine(), 1);
    assert_released_after(1, RIG_VALIDITY + RIG_MARGIN);
    assert_int_equal(rig.clients[1].told[1].failure, DLOCK_LOST);
}

static void a_dropped_client_takes_its_hold_back_with_the_next_attempt_only(void **state)
{
    struct told *old = hold(RIG_PLAIN);
    rig_close(0, REQUEST_CLIENT_DROPPED);
    assert_int_equal(rig_claim(1, 1, old, 2), DLOCK_LOST);
    assert_int_equal(rig_claim(1, 2, old, 1), DLOCK_OK);
    assert_int_equal(rig.clients[1].told[2].token, old->token);
    assert_int_equal(rig.asked_count, 1);
}

static void an_earlier_turns_ticket_cannot_take_the_lock(void **state)
{
    struct told *old = hold(RIG_PLAIN);
    rig_acquire(1, 1, RIG_PLAIN);
    rig_release(0, 1);
    old->ticket[old->ticket_size - 1]++;
    assert_int_equal(rig_claim(0, 2, old, 1), DLOCK_LOST);
    old->ticket[old->ticket_size - 12] = '/';
    assert_int_equal(rig_claim(0, 3, old, 1), DLOCK_INVALID);
}

static void requests_past_the_limit_are_refused(void **state)
{
    uint32_t limit = rig.engine.limits.client_requests;
    for (uint64_t id = 1; id <= limit; id++)
        assert_int_equal(rig_acquire(0, id, RIG_PLAIN)->failure, 0);
    assert_int_equal(rig_acquire(0, limit + 1, RIG_PLAIN)->failure, DLOCK_LIMIT);
    assert_int_equal(rig_acquire(1, 1, RIG_PLAIN)->failure, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_wait_ends_busy_only_if_someone_is_known_to_be_ahead),
        rig_test(a_holder_on_this_host_is_known_to_be_ahead),
        rig_test(deadlines_follow_a_clock_that_fell_behind_but_not_a_late_request),
        rig_test(an_endless_wait_fails_on_a_server_that_never_answered),
        rig_test(a_closed_clients_hold_goes_at_once_and_never_to_its_own_waiters),
        rig_test(a_dropped_clients_hold_stays_for_its_deadline_and_margin),
        rig_test(a_broken_hold_stays_until_its_silent_holder_must_know),
        rig_test(a_confirmed_loss_frees_the_lock_a_margin_later),
        rig_test(max_hold_caps_the_deadline),
        rig_test(min_hold_does_not_outlast_a_grant_that_nobody_saw),
        rig_test(a_client_cannot_release_anothers_hold),
        rig_test(a_release_cut_short_by_the_lease_is_unconfirmed_not_lost),
        rig_test(several_names_are_taken_in_byte_order_and_given_back_on_failure),
        rig_test(losing_an_earlier_name_while_waiting_starts_again),
        rig_test(a_claim_keeps_its_token_and_is_never_handed_on),
        rig_test(a_claim_with_no_answer_is_lost_at_the_old_deadline),
        rig_test(a_dropped_client_takes_its_hold_back_with_the_next_attempt_only),
        rig_test(an_earlier_turns_ticket_cannot_take_the_lock),
        rig_test(requests_past_the_limit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
