#include "core/rig.h"

static void line_up(uint64_t callers)
{
    for (uint64_t id = 1; id <= callers; id++)
        rig_acquire(0, id, RIG_PLAIN);
    assert_int_equal(rig.asked_count, 1);
    rig_grant(0, 7);
}

static void the_lock_passes_on_in_order_for_256_turns(void **state)
{
    const struct told *told = rig.clients[0].told;
    line_up(300);
    for (uint64_t id = 1; id <= 256; id++) {
        assert_int_equal(told[id].token, (7 << TURN_BITS) + id - 1);
        assert_int_equal(told[id + 1].token, 0);
        assert_false(rig.asked[0].released);
        rig_release(0, id);
        assert_int_equal(told[id].done, id < 256);
    }
    assert_true(rig.asked[0].released);
    assert_int_equal(told[257].token, 0);
    rig_close_entry(0, DLOCK_OK);
    assert_true(told[256].done);
    rig_grant(1, 8);
    assert_int_equal(told[257].token, 8 << TURN_BITS);
}

static void assert_not_handed_on(void)
{
    rig_release(0, 1);
    assert_int_equal(rig.clients[0].told[2].token, 0);
    assert_true(rig.asked[0].released);
    assert_int_equal(rig.asked_count, 2);
}

static void hand_off_ends_10_ms_after_the_grant(void **state)
{
    line_up(2);
    rig_pass(10 * MILLISECOND);
    assert_not_handed_on();
}

static void hand_off_ends_at_the_deadline_even_before_its_timer_fires(void **state)
{
    rig_pass(RIG_VALIDITY - MILLISECOND);
    line_up(2);
    rig.world.agenda.now += MILLISECOND;
    assert_not_handed_on();
}

static void a_broken_entry_is_not_handed_on(void **state)
{
    line_up(2);
    entry_revoked(rig.asked[0].entry, "broken");
    assert_not_handed_on();
}

static void fair_shared_noted_and_min_hold_callers_have_their_own_entries(void **state)
{
    line_up(1);
    rig_acquire(0, 2, (struct order){.fair = true});
    rig_acquire(0, 3, (struct order){.shared = true});
    rig_acquire(0, 4, (struct order){.note = {"leader", 6}});
    rig_acquire(0, 5, (struct order){.min_hold_ms = 1});
    assert_int_equal(rig.asked_count, 5);
    rig_release(0, 1);
    assert_true(rig.asked[0].released);
}

static void a_try_against_a_local_holder_needs_no_trip(void **state)
{
    line_up(1);
    assert_int_equal(rig_acquire(1, 1, (struct order){.wait_ms = RIG_TRY})->failure, DLOCK_BUSY);
    assert_int_equal(rig.asked_count, 1);
}

static void the_entry_goes_with_its_last_waiter_and_a_racing_grant_is_ignored(void **state)
{
    rig_acquire(0, 1, RIG_PLAIN);
    struct told *second = rig_acquire(0, 2, RIG_PLAIN);
    session_cancel(&rig.clients[0].session, 1);
    assert_false(rig.asked[0].released);
    session_cancel(&rig.clients[0].session, 2);
    assert_true(rig.asked[0].released);
    rig_grant(0, 7);
    assert_int_equal(second->token, 0);
}

static void a_refusal_reaches_every_waiter(void **state)
{
    struct told *first = rig_acquire(0, 1, RIG_PLAIN);
    struct told *second = rig_acquire(1, 1, RIG_PLAIN);
    rig_close_entry(0, DLOCK_DENIED);
    assert_int_equal(first->failure, DLOCK_DENIED);
    assert_int_equal(second->failure, DLOCK_DENIED);
}

static void only_a_lasting_turn_is_described_to_the_server(void **state)
{
    line_up(1);
    rig_acquire(1, 1, RIG_PLAIN);
    rig_release(0, 1);
    rig_pass(10 * MILLISECOND);
    assert_int_equal(rig.asked[0].descriptions, 0);
    rig_pass(SECOND);
    assert_int_equal(rig.asked[0].descriptions, 1);

    char info[ENTRY_INFO_MAX];
    struct report *report = report_new();
    dlock_party party;
    size_t size = entry_info(rig.asked[0].entry, info);
    assert_int_equal(caller_decode(&party, report, (struct span){info, size}), 1);
    assert_int_equal(party.pid, 1);
    dlock_report_free(&report->view);
}

static void each_entry_of_a_hold_carries_its_note(void **state)
{
    const struct span names[] = {{"c", 1}, {"b", 1}, {"c", 1}};
    const struct span note = {"leader", 6};
    rig_acquire(0, 1, (struct order){.note = note});
    rig_acquire(0, 2, (struct order){.names = names, .name_count = 3, .note = note});
    rig_grant(1, 7);
    assert_int_equal(rig.asked_count, 3);
    struct report *report = report_new();
    for (size_t i = 0; i < rig.asked_count; i++) {
        char info[ENTRY_INFO_MAX];
        dlock_party party;
        caller_decode(&party, report, (struct span){info, entry_info(rig.asked[i].entry, info)});
        assert_string_equal(party.note, "leader");
    }
    dlock_report_free(&report->view);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_lock_passes_on_in_order_for_256_turns),
        rig_test(hand_off_ends_10_ms_after_the_grant),
        rig_test(hand_off_ends_at_the_deadline_even_before_its_timer_fires),
        rig_test(a_broken_entry_is_not_handed_on),
        rig_test(fair_shared_noted_and_min_hold_callers_have_their_own_entries),
        rig_test(a_try_against_a_local_holder_needs_no_trip),
        rig_test(the_entry_goes_with_its_last_waiter_and_a_racing_grant_is_ignored),
        rig_test(a_refusal_reaches_every_waiter),
        rig_test(only_a_lasting_turn_is_described_to_the_server),
        rig_test(each_entry_of_a_hold_carries_its_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
