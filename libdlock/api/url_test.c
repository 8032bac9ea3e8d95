#include "api/url.h"
#include "core/testing.h"

static struct address *parse(const char *url)
{
    static struct address *last;
    dlock_error error;
    url_free(last);
    last = NULL;
    if (url && url_parse(&last, url, &error))
        fail_msg("%s: %s", url, error.message);
    return last;
}

static void defaults_are_safe(void **state)
{
    const struct address *address = parse("redis://cache");
    assert_int_equal(address->hosts[0].port, 6379);
    assert_int_equal(address->lease_us, 10 * SECOND);
    assert_int_equal(address->max_lease_us, 10 * SECOND);
    assert_string_equal(address->namespace, "dlock");
    assert_false(address->unsafe_failover);
}

static void case_spaces_and_line_ends_do_not_matter(void **state)
{
    const struct address *address =
        parse(" REDISS://a:1, [::1]:2/3/?Lease=1M30S&Layout=Table+Plain&\r\n");
    assert_string_equal(address->hosts[1].host, "::1");
    assert_int_equal(address->hosts[1].port, 2);
    assert_non_null(address->hosts[1].tls);
    assert_int_equal(address->database, 3);
    assert_int_equal(address->lease_us, 90 * SECOND);
    assert_int_equal(address->layout, LAYOUT_TABLE_PLAIN);
}

static void passwords_may_hold_any_character_and_are_never_displayed(void **state)
{
    const struct address *address =
        parse("redis://app:p@s:s/w,o?r#d%25@h:1/2?tls=on&tls_ca_file=/a@b");
    assert_string_equal(address->server.user, "app");
    assert_string_equal(address->server.password, "p@s:s/w,o?r#d%");
    assert_string_equal(address->tls.ca_file, "/a@b");
    assert_string_equal(address->display, "redis://h:1/2");
}

static void each_scheme_reads_its_own_path(void **state)
{
    const struct address *address = parse("redis+sentinel://a,b/main/4?sentinel_password=s");
    assert_string_equal(address->path, "main");
    assert_int_equal(address->database, 4);
    assert_int_equal(address->hosts[1].port, 26379);
    assert_string_equal(parse("zk://a/team/locks/")->path, "/team/locks");
    assert_null(parse("zk://a/")->path);
    assert_string_equal(parse("unix:///run/a%20b.sock")->path, "/run/a b.sock");
    assert_int_equal(parse("redlock://a,b,c?layout=plain")->layout, LAYOUT_OWN);
}

static void a_bad_url_names_its_cause_but_not_its_password(void **state)
{
    static const struct {
        const char *url, *cause;
        int code;
    } cases[] = {
        {"http://:hunter2@h", "no known scheme", DLOCK_INVALID},
        {":hunter2@h:6379", "no known scheme", DLOCK_INVALID},
        {"/run/agent.sock", "unix:///run/agent.sock", DLOCK_INVALID},
        {"redis://", "host", DLOCK_INVALID},
        {"redis://::1", "brackets", DLOCK_INVALID},
        {"redis://app:hunter2", "port", DLOCK_INVALID},
        {"redis://h:65536", "port", DLOCK_INVALID},
        {"redis://hunter2@h", "no password", DLOCK_INVALID},
        {"redis://:hunter2%zz@h", "%25", DLOCK_INVALID},
        {"redis://:hunter2@h?password_file=/p", "both", DLOCK_INVALID},
        {"redis://:a?lease=hunter2@h", "URL", DLOCK_INVALID},
        {"redis://h?password=hunter2", "password_file", DLOCK_INVALID},
        {"redis+sentinel://h/m?sentinel_password=a&hunter2=b", "unknown option", DLOCK_INVALID},
        {"redis://h/x", "database", DLOCK_INVALID},
        {"redis://h?leese=1s", "lease, max_lease", DLOCK_INVALID},
        {"redis://h?lease=1s&lease=2s", "repeated", DLOCK_INVALID},
        {"redis://h?lease=0", "500ms to 1h", DLOCK_INVALID},
        {"redis://h?lease=10000", "bare number is seconds", DLOCK_INVALID},
        {"redis://h?max_lease=1s", "shorter", DLOCK_INVALID},
        {"redis://h?failover=maybe", "safe or unsafe", DLOCK_INVALID},
        {"redis://h?namespace={a}", "namespace", DLOCK_INVALID},
        {"redis://h?tls_ca_file=/ca", "TLS is off", DLOCK_INVALID},
        {"redis://h?layout=kazoo", "table, plain", DLOCK_UNSUPPORTED},
        {"zk://h?tls=on", "does not support", DLOCK_UNSUPPORTED},
        {"redis+sentinel://h", "NAME", DLOCK_INVALID},
        {"redlock://a,b", "odd", DLOCK_INVALID},
        {"redlock://a,b,A:6379", "repeated", DLOCK_INVALID},
        {"unix:///a?lease=1s", "--backend", DLOCK_INVALID},
        {"local://host", "no host", DLOCK_INVALID},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct address *address = NULL;
        dlock_error error = {0};
        if (url_parse(&address, cases[i].url, &error) != cases[i].code ||
            !strstr(error.message, cases[i].cause) || strstr(error.message, "hunter2"))
            fail_msg("%s: %s", cases[i].url, error.message);
    }
}

static void durations_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {{"250ms", 250},   {"10", 10000},     {"1m30s", 90000},     {" 2H\n", 7200000},
                {".5", 500},      {"0", 0},          {"0.0001", 1},        {"1 min 5 s", 65000},
                {"1d", 86400000}, {"1.5h", 5400000}, {"0.00000000001s", 1}};
    static const char *const bad[] = {"",    "-1s", "1m30", "s",   "1e3",
                                      "inf", "1,5", "0x10", "11y", "99999999999999999999999d"};
    uint64_t ms;
    for (size_t i = 0; i < sizeof good / sizeof good[0]; i++) {
        assert_int_equal(dlock_duration_parse(&ms, good[i].text, NULL), DLOCK_OK);
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_int_equal(dlock_duration_parse(&ms, bad[i], NULL), DLOCK_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_safe),
        cmocka_unit_test(case_spaces_and_line_ends_do_not_matter),
        cmocka_unit_test(passwords_may_hold_any_character_and_are_never_displayed),
        cmocka_unit_test(each_scheme_reads_its_own_path),
        cmocka_unit_test(a_bad_url_names_its_cause_but_not_its_password),
        cmocka_unit_test(durations_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
