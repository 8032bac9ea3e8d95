/* Questions and breaks, on their way to a back end. */
#include "core/inquiry.h"
#include "core/rig.h"

#define TOKEN(turn) (7 << TURN_BITS | (turn))

static int ask(uint64_t id, enum query_kind kind, uint64_t token)
{
    struct question question = {
        .kind = kind, .backend = "", .name = span_of("a"), .text = span_of(""), .token = token};
    rig.clients[0].session.peer.may_break = true;
    return inquiry_start(&rig.clients[0].session, id, &question, NULL);
}

static struct query *next_query(void)
{
    struct list *node = list_pop(&rig.queries);
    return node ? container_of(node, struct query, link) : NULL;
}

static void show_holder_at_turn(unsigned turn)
{
    struct query *query = next_query();
    assert_int_equal(query->kind, QUERY_INSPECT);
    char info[ENTRY_INFO_MAX];
    size_t size = caller_encode(info, rig.clients[1].session.caller, turn, 0, NULL);
    query_add_lock(query, span_of("a"), 1, 0);
    query_add_entry(query, &(struct sighting){.info = {info, size}, .number = 7, .granted = true});
    query_finish(query, NULL);
}

static void a_break_by_token_spares_whoever_the_entry_was_handed_on_to(void **state)
{
    ask(1, QUERY_REVOKE, TOKEN(2));
    show_holder_at_turn(3);
    assert_null(next_query());
    assert_true(rig.clients[0].told[1].done);
}

static void a_break_by_token_reaches_a_turn_that_the_server_has_yet_to_hear_of(void **state)
{
    for (unsigned stored = 1; stored <= 2; stored++) {
        ask(stored, QUERY_REVOKE, TOKEN(2));
        show_holder_at_turn(stored);
        struct query *query = next_query();
        assert_int_equal(query->kind, QUERY_REVOKE);
        assert_int_equal(query->number, 7);
        assert_false(rig.clients[0].told[stored].done);
        query_finish(query, NULL);
        assert_true(rig.clients[0].told[stored].done);
    }
}

static void cancelled_questions_count_until_the_back_end_lets_go_of_them(void **state)
{
    rig.engine.limits.requests = 20;
    for (uint64_t id = 1; id <= 2; id++) {
        assert_int_equal(ask(id, QUERY_INSPECT, 0), DLOCK_OK);
        session_cancel(&rig.clients[0].session, id);
    }
    assert_int_equal(ask(3, QUERY_INSPECT, 0), DLOCK_LIMIT);
    assert_int_equal(rig_acquire(0, 4, RIG_PLAIN)->failure, DLOCK_OK);
    query_finish(next_query(), NULL);
    assert_int_equal(ask(5, QUERY_INSPECT, 0), DLOCK_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_break_by_token_spares_whoever_the_entry_was_handed_on_to),
        rig_test(a_break_by_token_reaches_a_turn_that_the_server_has_yet_to_hear_of),
        rig_test(cancelled_questions_count_until_the_back_end_lets_go_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
