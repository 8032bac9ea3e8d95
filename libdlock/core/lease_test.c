#include "core/rig.h"

static void one_renewal_a_fifth_of_a_lease_covers_every_hold(void **state)
{
    static const struct span other = {"b", 1};
    rig_acquire(0, 1, RIG_PLAIN);
    rig_acquire(0, 2, (struct order){.names = &other, .name_count = 1});
    rig_grant(0, 7);
    rig_grant(1, 8);
    rig_pass(RIG_MARGIN);
    assert_int_equal(rig.renewals, 1);
    rig_confirm();
    assert_int_equal(rig.clients[0].deadline, rig_now() + RIG_VALIDITY);
    assert_int_equal(rig.clients[1].deadline, 0);
}

static void expiry_loses_holds_and_waiters_ask_again(void **state)
{
    struct told *holder = rig_acquire(0, 1, RIG_PLAIN);
    rig_grant(0, 7);
    struct told *waiter = rig_acquire(1, 1, RIG_PLAIN);
    rig_pass(RIG_VALIDITY - 1);
    assert_false(holder->lost);
    rig_pass(1);
    assert_true(holder->lost);
    assert_int_equal(rig.abandons, 1);
    assert_int_equal(rig.asked_count, 2);
    assert_int_equal(waiter->failure, 0);
}

static void a_late_confirmation_revives_nothing(void **state)
{
    struct told *holder = rig_acquire(0, 1, RIG_PLAIN);
    rig_grant(0, 7);
    rig.world.agenda.now += RIG_VALIDITY;
    rig_confirm();
    assert_int_equal(rig.clients[0].deadline, 0);
    rig_pass(1);
    assert_true(holder->lost);
}

static void a_grant_waits_for_its_lease_to_be_confirmed(void **state)
{
    rig_pass(RIG_VALIDITY);
    struct told *told = rig_acquire(0, 1, RIG_PLAIN);
    rig_grant(0, 7);
    assert_int_equal(told->token, 0);
    rig_confirm();
    assert_int_equal(told->token, 7 << TURN_BITS);
}

static void deadlines_are_on_the_clients_clock_and_err_early(void **state)
{
    const uint64_t ahead = 500 * SECOND;
    struct session *session = &rig.clients[0].session;
    session_see_clock(session, rig_now() + ahead - 3 * MILLISECOND);
    session_see_clock(session, rig_now() + ahead - 5 * SECOND);
    struct told *told = rig_acquire(0, 1, RIG_PLAIN);
    rig_grant(0, 7);
    assert_int_equal(told->valid_until, rig.lease.deadline + ahead - 3 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(one_renewal_a_fifth_of_a_lease_covers_every_hold),
        rig_test(expiry_loses_holds_and_waiters_ask_again),
        rig_test(a_late_confirmation_revives_nothing),
        rig_test(a_grant_waits_for_its_lease_to_be_confirmed),
        rig_test(deadlines_are_on_the_clients_clock_and_err_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
