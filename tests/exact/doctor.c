#include "tests/support/run.h"

TestSuite(doctor, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 60);

Test(doctor, says_what_record_would_choose)
{
    char *out = vt_run_ok("vtrace doctor").out;
    char *source = vt_run_ok("vtrace record --no-values -- true && vtrace report summary --json | "
                             "grep -oE 'intel-pt|coresight|soft' | head -n 1")
                       .out;

    vt_assert_contains(out, g_strconcat("will use ", g_strchomp(source), NULL));
    cr_assert(g_regex_match_simple("^soft +yes", out, G_REGEX_MULTILINE, 0), "%s", out);
    cr_assert(g_regex_match_simple("^coresight +no .*modprobe", out, G_REGEX_MULTILINE, 0), "%s",
              out);
}

Test(doctor, self_test_passes_and_leaves_nothing_behind)
{
    char *out = vt_run_ok("TMPDIR=$PWD vtrace doctor --self-test").out;

    cr_assert(g_regex_match_simple("^soft +passed +all 43,660 calls", out, G_REGEX_MULTILINE, 0),
              "%s", out);
    cr_assert_str_empty(vt_run_ok("ls").out);
}
