/* What is installed, and recordings of each released format. */
#include "tests/support/rows.h"

#define INSTALL                                                                                    \
    "meson install -C " VT_BUILD_DIR                                                               \
    " --no-rebuild --quiet --destdir $PWD/root && cd root/usr/local"

TestSuite(ship, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

Test(ship, an_installed_vtrace_records_and_reports)
{
    vt_assert_contains(
        vt_run_ok(INSTALL " && bin/vtrace record -- ls / && bin/vtrace report functions --top all")
            .out,
        "readdir");
    vt_assert_contains(vt_run_ok("man -l root/usr/local/share/man/man1/vtrace-record.1").out,
                       "--budget");
}

static char *complete(const char *words, int at)
{
    return vt_run_ok("source " VT_SOURCE_DIR
                     "/share/vtrace.bash; COMP_WORDS=(vtrace %s) COMP_CWORD=%d; "
                     "_vtrace vtrace; echo -n ${COMPREPLY[*]}",
                     words, at)
        .out;
}

Test(ship, bash_completes_commands_views_and_options)
{
    cr_assert_str_eq(complete("re", 1), "record report");
    cr_assert_str_eq(complete("report pa", 2), "paths");
    cr_assert_str_eq(complete("record --bu", 2), "--budget");
    cr_assert_str_eq(complete("record -- ls --bu", 4), "");
}

Test(ship, zsh_completes_commands_views_and_options)
{
    const char *script =
        "zsh -fc '_describe() { print -l -- ${(P)2} }; words=(vtrace %s); CURRENT=$#words; "
        "PREFIX=$words[-1]; f() { source " VT_SOURCE_DIR "/share/vtrace.zsh }; f'";

    vt_assert_contains(vt_run_ok(script, "re").out, "record:trace a command");
    vt_assert_contains(vt_run_ok(script, "report pa").out, "paths:The hottest");
    vt_assert_contains(vt_run_ok(script, "record --bu").out, "--budget:bursts");
}

/* Of tests/fuzz/programs/specimen.c. The file beside it has what its own release printed. */
Test(ship, a_recording_of_format_1_opens_whole)
{
    const char *stem = VT_SOURCE_DIR "/tests/ship/format-1";

    vt_run_ok("vtrace script calls -i %s.data | cut -c22- | diff - %s.txt", stem, stem);
    cr_assert(json_object_get_boolean(vt_field(vt_report("waste -i %s.data", stem), "exact")));
    vt_row(vt_report("metrics -i %s.data", stem), "metric", "calls");
}
