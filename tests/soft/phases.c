/* Recording part of a run: phases, filters and the flight recorder. See programs/phases.c. */
#include <signal.h>

#include "tests/soft/target.h"

#define PHASES " -- " VT_SOFT("phases")

TestSuite(phases, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static void assert_exact(void)
{
    cr_assert(json_object_get_boolean(vt_field(vt_report("functions"), "exact")), "%s",
              vt_run("vtrace report gaps").out);
}

/* The least or the greatest number that step() was called with. */
static int step_number(const char *bound)
{
    return (int)vt_int(vt_row(vt_report("values --function step"), "name", "number"), bound);
}

Test(phases, during_records_only_those_calls_however_they_end)
{
    vt_run_ok(VT_RECORD "--strict --during step" PHASES);
    assert_exact();
    cr_assert_eq(vt_calls("step"), 10);
    cr_assert_eq(vt_calls("leaf"), 10);
    cr_assert_eq(vt_calls("tail"), 1);
    cr_assert_eq(vt_calls("filler") + vt_calls("bystander") + vt_calls("finish"), 0);
    vt_run_ok("vtrace export folded -o stacks && grep 'main;step;leaf ' stacks");
}

Test(phases, start_and_stop_bound_every_thread)
{
    vt_run_ok(VT_RECORD "--strict --start-at 'step#6' --stop-at finish" PHASES);
    assert_exact();
    cr_assert_eq(vt_calls("step"), 5);
    cr_assert_eq(vt_calls("filler"), 4);
    cr_assert_eq(vt_calls("exit"), 0);
    cr_assert_gt(vt_calls("bystander"), 0);
    cr_assert_eq(step_number("min"), 6);
}

Test(phases, a_start_that_is_never_reached_is_an_error)
{
    struct vt_run late = vt_run(VT_RECORD "--start-at 'step#11'" PHASES);
    struct vt_run misspelt = vt_run(VT_RECORD "--during stpe" PHASES);

    cr_assert(late.status == 125 && misspelt.status == 125);
    vt_assert_contains(late.err, "called only 10 times");
    vt_assert_contains(misspelt.err, "no such function");
}

Test(phases, delay_and_duration_bound_it_by_time)
{
    GPid pid =
        vt_start_target(VT_RECORD "--delay 200ms --duration 500ms -- " VT_SOFT("busy") " 2>err");

    vt_await("test -e vtrace.data && ! pgrep -P %d -x vtrace-super", pid);
    vt_finish_target(pid);
    cr_assert_eq(vt_calls("main") + vt_calls("exit"), 0);
    cr_assert_gt(vt_calls("compare"), 0);
}

Test(phases, a_filter_keeps_just_the_code_that_it_names)
{
    vt_run_ok(VT_RECORD "-o all.data" PHASES);

    json_object *all = vt_report("functions -i all.data");

    for (int module = 0; module < 2; module++) {
        vt_run_ok(VT_RECORD "%s" PHASES,
                  module ? "--filter phases" : "--filter step --filter tail");
        assert_exact();
        cr_assert_eq(vt_calls("step"), 10);
        cr_assert_eq(vt_calls("filler"), module ? 10 : 0);
        cr_assert_eq(vt_calls("usleep"), 0);
        cr_assert_eq(vt_int(vt_row(vt_report("functions"), "function", "step"), "self"),
                     vt_int(vt_row(all, "function", "step"), "self"));
    }
    cr_assert_eq(vt_run(VT_RECORD "--filter stpe" PHASES).status, 125);
}

Test(phases, the_flight_recorder_saves_what_led_to_the_trigger)
{
    vt_assert_contains(vt_run_ok(VT_RECORD "--last 1K --trigger tail" PHASES).err,
                       "saved snapshot 1");
    cr_assert_eq(vt_calls("tail"), 1);
    cr_assert_eq(vt_calls("main"), 0);
    cr_assert_eq(step_number("max"), 3);
    cr_assert_eq(vt_length(vt_report("gaps"), "rows"), 0);
}

Test(phases, or_to_a_slow_call_of_it)
{
    vt_run_ok(VT_RECORD "--trigger step --slower-than 150ms" PHASES);
    cr_assert_eq(step_number("max"), 7);
}

Test(phases, or_to_a_crash)
{
    struct vt_run run = vt_run(VT_RECORD "--last 1K" PHASES " crash");

    cr_assert_eq(run.status, 128 + SIGSEGV);
    vt_assert_contains(run.err, "the target crashed");
    cr_assert_eq(step_number("max"), 10);
    vt_assert_contains(
        vt_run_ok("vtrace script calls | grep -E 'finish|step|filler' | tail -n 1").out, "finish");
}

Test(phases, and_on_sigusr2_as_often_as_asked)
{
    GPid pid = vt_start_target(VT_SOFT("busy"));
    GPid recorder = vt_start(VT_RECORD "-p %d --last 100K --snapshots 2 2>err", pid);

    vt_await("grep -qs 'recording busy' err");
    for (int i = 1; i <= 2; i++) {
        g_usleep(300000);
        kill(recorder, SIGUSR2);
        vt_await("grep -q 'saved snapshot %d' err", i);
    }
    cr_assert_eq(vt_finish(recorder), 0);
    vt_assert_untouched(pid);
    vt_finish_target(pid);
    cr_assert_gt(vt_calls("compare"), 0);
}
