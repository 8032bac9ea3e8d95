#include "backends/redis/view.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const char nodes[] =
    "aa :7000@17000 myself,master - 0 0 1 connected 0-99 200 [300->-bb]\n"
    "bb ::1:7001@17001,b.example,shard-id=1 master,fail - 0 0 7 disconnected 100-199\n"
    "cc 10.0.0.3:7002@17002 slave aa 0 0 1 connected\n"
    "dd 10.0.0.4:7003@17003 master - 0 0 0 connected [300-<-aa]\n";

static void only_primaries_with_slots_own_and_vote(void **state)
{
    struct view view = {0};
    assert_true(view_read_cluster(&view, span_of(nodes), &(struct io_endpoint){.host = "seed"}));
    assert_string_equal(view.speaker, "aa");
    assert_true(view.votes);
    assert_int_equal(view.voters, 2);
    assert_string_equal(view_owner_of(&view, 200)->host, "seed");
    assert_true(view_owner_of(&view, 99)->is_speaker);
    assert_string_equal(view_owner_of(&view, 100)->host, "::1");
    assert_int_equal(view_owner_of(&view, 199)->port, 7001);
    assert_int_equal(view_owner_of(&view, 199)->epoch, 7);
    assert_null(view_owner_of(&view, 300));
    view_free(&view);
}

static void tls_goes_to_the_announced_host_name(void **state)
{
    struct view view = {0};
    struct io_endpoint speaker = {.host = "seed", .tls = &(struct io_tls){0}};
    assert_true(view_read_cluster(&view, span_of(nodes), &speaker));
    assert_string_equal(view_owner_of(&view, 100)->host, "b.example");
    view_free(&view);
}

static void a_list_that_is_cut_short_names_no_wrong_owner(void **state)
{
    for (size_t size = 0; size < sizeof nodes; size++) {
        struct view view = {0};
        view_read_cluster(&view, (struct span){nodes, size}, &(struct io_endpoint){.host = "seed"});
        const struct owner *owner = view_owner_of(&view, 150);
        assert_true(!owner || owner->port == 7001);
        view_free(&view);
    }
}

static void slots_follow_hash_tags(void **state)
{
    assert_int_equal(redis_slot(span_of("123456789")), 0x31c3);
    assert_int_equal(redis_slot(span_of("a{123456789}{b}")), 0x31c3);
    assert_int_not_equal(redis_slot(span_of("{}{123456789}")), 0x31c3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_primaries_with_slots_own_and_vote),
        cmocka_unit_test(tls_goes_to_the_announced_host_name),
        cmocka_unit_test(a_list_that_is_cut_short_names_no_wrong_owner),
        cmocka_unit_test(slots_follow_hash_tags),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
