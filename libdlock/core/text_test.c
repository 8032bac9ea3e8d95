#include "core/testing.h"
#include "core/text.h"

static void only_utf8_without_nul_is_valid(void **state)
{
    static const char *const invalid[] = {"\x80",         "\xc0\xaf",         "\xe4\xb8",
                                          "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"};
    assert_true(text_valid(span_of("a/\n\xe8\xae\xa2\xf0\x9f\x94\x92")));
    assert_false(text_valid((struct span){"a\0b", 3}));
    for (size_t i = 0; i < sizeof invalid / sizeof invalid[0]; i++)
        assert_false(text_valid(span_of(invalid[i])));
}

static void a_copy_is_cut_between_characters(void **state)
{
    char out[6];
    assert_int_equal(text_copy_valid(out, sizeof out, span_of("a\xff\xe8\xae\xa2\xe8\xae\xa2")), 5);
    assert_string_equal(out, "a?\xe8\xae\xa2");
    text_copy_valid(out, 5, span_of("ab\xe8\xae\xa2"));
    assert_string_equal(out, "ab");
}

static void what_could_steer_a_terminal_is_escaped(void **state)
{
    char out[80];
    const char hostile[] = {'\x1b', '[',    '\n',   '\\',   '\xc2', '\x9b',
                            '\xe2', '\x80', '\xae', '\xff', 0};
    assert_string_equal(text_printable(out, sizeof out, span_of(hostile), true),
                        "\\x1b[\\n\\\\\\u009b\\u202e\\xff");
    assert_string_equal(text_printable(out, 6, span_of("ab\x1b"), true), "ab");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_utf8_without_nul_is_valid),
        cmocka_unit_test(a_copy_is_cut_between_characters),
        cmocka_unit_test(what_could_steer_a_terminal_is_escaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
