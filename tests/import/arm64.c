/* The AArch64 build, under qemu-user, gives the same results as this one. */
#include "tests/import/checks.h"

#define ARM64_FOLDER VT_BUILD_DIR "/arm64/run"

TestSuite(arm64, .init = vt_enter_isolated, .fini = vt_leave_scratch, .timeout = 120);

static void use_arm64_build(void)
{
    if (!g_file_test(ARM64_FOLDER "/vtrace", G_FILE_TEST_EXISTS))
        cr_skip("there is no AArch64 build: run `make arm64`");
    g_setenv("PATH", g_strconcat(ARM64_FOLDER ":", g_getenv("PATH"), NULL), TRUE);
}

Test(arm64, decodes_coresight)
{
    use_arm64_build();
    vt_make_coresight("--stretch 9001 --return-stack");
    vt_assert_lists_ran("-i trace");
    vt_assert_lists_ran("-i trace --decoder reference");
}

Test(arm64, reports_and_recordings_are_the_same_as_here)
{
    static const char *const views[] = {"functions", "tree", "paths", "lines", "loops"};

    use_arm64_build();
    vt_make_coresight("--processes 2 --stretch 9001");
    vt_run_ok("vtrace import -i trace -o imported");
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
        vt_run_ok("cmp <(vtrace report %s --csv -i trace) <('" VT_VTRACE
                  "' report %s --csv -i imported | grep .)",
                  views[i], views[i]);
}

Test(arm64, says_what_it_lacks)
{
    use_arm64_build();
    vt_assert_refuses("record --source soft -- true", 125, "x86-64");
    vt_make_intel_pt("");
    vt_assert_lists_ran("-i trace");
    vt_assert_refuses("report -i trace --decoder reference", 1, "no reference decoder");
}
