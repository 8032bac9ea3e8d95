#include "core/pacing.h"
#include "core/rig.h"

enum { EXCESS = 3 };

static void flood(void)
{
    for (uint64_t id = 1; id <= PACING_WINDOW + EXCESS; id++)
        rig_acquire(0, id, (struct order){.shared = true});
    assert_int_equal(rig.asked_count, PACING_WINDOW);
}

static void another_client_goes_ahead_of_a_flood(void **state)
{
    flood();
    struct told *other = rig_acquire(1, 1, (struct order){.shared = true});
    rig_grant(PACING_WINDOW, 7);
    assert_int_equal(other->token, 7 << TURN_BITS);
    assert_int_equal(rig.asked_count, PACING_WINDOW + 1);
}

static void each_answer_lets_one_more_go_and_cancelled_ones_never_do(void **state)
{
    flood();
    session_cancel(&rig.clients[0].session, PACING_WINDOW + 1);
    entry_queued(rig.asked[0].entry);
    entry_queued(rig.asked[0].entry);
    assert_int_equal(rig.asked_count, PACING_WINDOW + 1);
    rig_grant(PACING_WINDOW, 7);
    assert_int_equal(rig.clients[0].told[PACING_WINDOW + 2].token, 7 << TURN_BITS);
}

static void requests_that_get_no_answer_do_not_hold_up_a_release(void **state)
{
    flood();
    rig_grant(0, 7);
    rig_release(0, 1);
    assert_false(rig.asked[0].released);
    rig_pass(100 * MILLISECOND);
    assert_true(rig.asked[0].released);
}

static void a_slow_server_is_not_sent_more_and_more(void **state)
{
    for (uint64_t id = 1; id <= 2 * PACING_WINDOW + EXCESS; id++)
        rig_acquire(0, id, (struct order){.shared = true});
    for (size_t i = 0; i < 30; i++) {
        rig_pass(100 * MILLISECOND);
        entry_queued(rig.asked[i].entry);
    }
    assert_int_equal(rig.asked_count, 2 * PACING_WINDOW);
}

static void a_flood_of_thousands_gets_a_narrow_window(void **state)
{
    for (uint64_t id = 1; id <= PACING_FLOOD + 2 * PACING_WINDOW; id++)
        rig_acquire(0, id, (struct order){.shared = true});
    for (size_t i = 0; i < PACING_WINDOW; i++)
        entry_queued(rig.asked[i].entry);
    assert_int_equal(rig.asked_count, PACING_WINDOW + PACING_NARROW_WINDOW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(another_client_goes_ahead_of_a_flood),
        rig_test(each_answer_lets_one_more_go_and_cancelled_ones_never_do),
        rig_test(requests_that_get_no_answer_do_not_hold_up_a_release),
        rig_test(a_flood_of_thousands_gets_a_narrow_window),
        rig_test(a_slow_server_is_not_sent_more_and_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
