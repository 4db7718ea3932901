/* Each way in which a hardware collector can fail names its cause and its fix. */
#include "tests/guest/results.h"

TestSuite(failure, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 60);

static void assert_refused(const char *name, const char *cause, const char *fix)
{
    struct vt_run run = vt_guest_case(name);

    cr_assert_eq(run.status, 125, "%s exited with %d:\n%s", name, run.status, run.err);
    vt_assert_contains(run.err, cause);
    vt_assert_contains(run.err, fix);
}

Test(failure, no_pmu)
{
    assert_refused("absent-pt", "virtual machine exposes none", "bare-metal");
    assert_refused("absent-etm", "no cs_etm PMU", "modprobe coresight-etm4x");
}

Test(failure, perf_event_paranoid)
{
    assert_refused("paranoid", "perf_event_paranoid is 3", "sysctl kernel.perf_event_paranoid=2");
}

Test(failure, locked_memory)
{
    assert_refused("locked-memory", "lock no more memory", "ulimit -l");
}

Test(failure, busy_pmu)
{
    assert_refused("pt-busy", "Intel PT: the trace unit is busy", "stop the perf");
    assert_refused("trbe-busy", "CoreSight: the trace unit is busy", "stop the perf");
}

Test(failure, no_sink)
{
    assert_refused("no-sink", "no sink is reachable", "coresight-tmc");
}

Test(failure, busy_sink)
{
    assert_refused("busy-sink", "the sink is busy", "stop other tracers");
}

Test(failure, too_many_filters)
{
    assert_refused("pt-filter-many", "the trace unit has 2", "name fewer");
    assert_refused("trbe-filter-many", "the trace unit has 1", "name fewer");
}

Test(failure, doctor_sees_both_units)
{
    char *out = vt_guest_case_ok("doctor").out;

    cr_assert(g_regex_match_simple("^intel-pt +yes.*\n^coresight +yes", out, G_REGEX_MULTILINE, 0),
              "%s", out);
}

/* The simulated units trace nothing by themselves, and the self-test has to notice. */
Test(failure, self_test_fails_without_real_hardware)
{
    struct vt_run run = vt_guest_case("pt-self-test");

    cr_assert_eq(run.status, 1);
    cr_assert(
        g_regex_match_simple("^intel-pt +FAILED.*gave no trace", run.out, G_REGEX_MULTILINE, 0),
        "%s", run.out);
}
