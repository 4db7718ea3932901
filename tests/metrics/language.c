/* Metric files as users write and save them. */
#include "tests/support/rows.h"

#define AT_EXIT(code) "metric m { foreach f in functions(\"exit\") { at f.entry { " code " } } }"

TestSuite(language, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static struct vt_run watch(const char *text)
{
    cr_assert(g_file_set_contents("m.vtm", text, -1, NULL));
    return vt_run("vtrace watch --source soft --json --metrics m.vtm -- touch ran | tail -n 1");
}

static double result_of(const char *text)
{
    struct vt_run run = watch(text);

    cr_assert_eq(run.status, 0, "%s", run.err);
    return vt_double(vt_row(json_tokener_parse(run.out), "metric", "m"), "value");
}

static void assert_refused(const char *text, const char *message)
{
    struct vt_run run = watch(text);

    cr_assert_eq(run.status, 1, "%s", text);
    vt_assert_contains(run.err, message);
    cr_assert_not(g_file_test("ran", G_FILE_TEST_EXISTS));
}

Test(language, an_error_has_its_place_and_a_caret_before_the_target_starts)
{
    assert_refused("metric m {\n    unit \"s\";\n}\n", "m.vtm:2:5: expected");
    assert_refused("metric m {\n    unit \"s\";\n}\n", "    unit \"s\";\n                ^");
    assert_refused(
        "list l = functions(\"mallco\");\nmetric m { foreach f in l { at f.entry { add 1; } } }",
        "m.vtm:1:20: there is no function called mallco: did you mean malloc");
    assert_refused("// nothing yet\n", "m.vtm defines no metric");
    assert_refused(AT_EXIT("add $stauts;"), "did you mean status");
    assert_refused(AT_EXIT("add \"one\" + 1;"), "m.vtm:1:");
    assert_refused(AT_EXIT("add 1; hist 2;"), "m.vtm:1:");
    assert_refused("metric m { units “s”; }", "plain double quotes");
}

Test(language, line_ends_and_a_byte_order_mark_change_nothing)
{
    cr_assert_eq(result_of("\xef\xbb\xbf// one\r\n" AT_EXIT("\r\nadd 3;\r\n") "\r\n// no newline"),
                 3);
    vt_run_ok("rm ran; iconv -t UTF-16 m.vtm >wide.vtm");
    vt_assert_contains(vt_run("vtrace watch --metrics wide.vtm -- touch ran").err,
                       "save it as UTF-8");
}

Test(language, expressions_follow_c)
{
    cr_assert_eq(result_of(AT_EXIT("add 2 + 3 * 4 - (1 << 3) / 3 % 5 + (7 & ~2 | 8) + -1;")), 24);
    cr_assert_eq(result_of(AT_EXIT("if ($status == 0 && !(1 > 2)) add 7 / 2.0; else add 100;")),
                 3.5);
    cr_assert_eq(result_of(AT_EXIT("add tid > 0 ? 5 : 1 / $status;")), 5);
}

Test(language, division_by_zero_skips_the_statement_and_says_so)
{
    cr_assert_eq(result_of(AT_EXIT("add 1 / $status; add 4;")), 4);
    vt_assert_contains(watch(AT_EXIT("add 1 % $status;")).out, "divided by zero");
}

Test(language, limits_are_stated)
{
    char *open = g_strnfill(100000, '('), *close = g_strnfill(100000, ')');

    assert_refused(g_strdup_printf(AT_EXIT("add %s1%s;"), open, close), "nested more than 64 deep");
    assert_refused("metric m { foreach f in functions(\"*\") { at f.entry { add 1; } at f.return { "
                   "add 1; } } }",
                   "past the limit of 4000 probes");
    assert_refused(g_strnfill(2 << 20, ' '), "at most 1 MiB");
}
