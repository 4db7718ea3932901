/* The hardware collectors against a real kernel and simulated trace units: what they record. */
#include "tests/guest/results.h"

TestSuite(collect, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 60);

/* One test for Intel PT, one for an ETE with a TRBE, and one for ETMs that share an ETR. */
#define TEST_EACH_UNIT(name)                                                                       \
    static void name(const char *unit);                                                            \
    Test(collect, name##_pt)                                                                       \
    {                                                                                              \
        name("pt");                                                                                \
    }                                                                                              \
    Test(collect, name##_trbe)                                                                     \
    {                                                                                              \
        name("trbe");                                                                              \
    }                                                                                              \
    Test(collect, name##_etr)                                                                      \
    {                                                                                              \
        name("etr");                                                                               \
    }                                                                                              \
    static void name(const char *unit)

#define PAUSED "paused the trace unit"

static bool has_gap(const char *cause)
{
    return strstr(vt_run_ok("vtrace report gaps --json").out, cause);
}

/* Only an ETR has to be paused, and then only when a thread happens to run long enough. */
static void assert_no_loss(const char *unit)
{
    json_object *gaps = vt_report("gaps");

    for (size_t i = 0; i < vt_length(gaps, "rows"); i++) {
        const char *cause = vt_string(vt_item(gaps, "rows", i), "cause");

        cr_assert(!strcmp(unit, "etr") && strstr(cause, PAUSED), "a gap: %s", cause);
    }
}

static void assert_threads_apart(void)
{
    json_object *threads = vt_report("threads");

    vt_assert_known_profile(
        vt_report("functions --thread %ld", vt_int(vt_row(threads, "name", "walker"), "tid")), 1000,
        0);
    vt_assert_known_profile(
        vt_report("functions --thread %ld", vt_int(vt_row(threads, "name", "hopper"), "tid")), 0,
        2000);
}

TEST_EACH_UNIT(launch_and_report_in_the_guest)
{
    vt_assert_known_profile(json_tokener_parse(vt_guest_case_ok("%s-launch", unit).out), 500, 70);
    vt_assert_known_profile(vt_report("functions --decoder reference"), 500, 70);
    assert_no_loss(unit);
}

TEST_EACH_UNIT(an_unprivileged_users_small_ring_wraps)
{
    vt_assert_contains(vt_guest_case_ok("%s-wrap", unit).err, "shrank to 16.0");
    vt_assert_known_profile(vt_report("functions"), 6000, 70);
    assert_no_loss(unit);
}

TEST_EACH_UNIT(a_full_ring_is_a_gap_and_tracing_resumes)
{
    int64_t accepted = strtol(vt_guest_case_ok("%s-full", unit).out, NULL, 10);
    json_object *report = vt_report("functions");
    int64_t walks = vt_guest_calls(report, "walk");

    cr_assert(has_gap("was full") || has_gap("overwrote"));
    cr_assert_not(vt_int(report, "exact"));
    cr_assert_eq(vt_guest_calls(report, "hop"), 70);
    /* An ETR accepts everything, and keeps the newest. One call may be cut in two. */
    cr_assert(walks > 100 && walks < 3000, "%ld calls", walks);
    if (strcmp(unit, "etr"))
        cr_assert(walks == accepted || walks == accepted + 1, "%ld of %ld", walks, accepted);
}

TEST_EACH_UNIT(a_snapshot_keeps_the_newest)
{
    vt_guest_case_ok("%s-snapshot", unit);

    json_object *report = vt_report("functions");
    int64_t walks = vt_guest_calls(report, "walk");

    cr_assert(walks > 100 && walks < 3000, "%ld calls", walks);
    /* Its gap may cut a call short. */
    if (strcmp(unit, "trbe"))
        vt_assert_known_profile(report, walks, 70);
    else
        vt_assert_contains(vt_run_ok("vtrace report gaps").out, "while its buffer changed");
    cr_assert_eq(vt_guest_calls(report, "hop"), 70);
}

TEST_EACH_UNIT(threads_that_migrate_are_told_apart)
{
    vt_guest_case_ok("%s-migrate", unit);
    assert_threads_apart();
    assert_no_loss(unit);
}

TEST_EACH_UNIT(attach_takes_old_and_new_threads)
{
    vt_guest_case_ok("%s-attach", unit);
    assert_threads_apart();
    assert_no_loss(unit);
}

Test(collect, child_processes_have_their_own_maps)
{
    vt_guest_case_ok("pt-processes");
    vt_assert_known_profile(vt_report("functions"), 300, 400);
    assert_no_loss("pt");
}

Test(collect, a_set_uid_program_is_a_gap)
{
    vt_guest_case_ok("pt-set-uid");
    vt_assert_known_profile(vt_report("functions"), 9, 0);
    cr_assert_eq(vt_length(vt_report("gaps"), "rows"), 1);
    cr_assert(has_gap("set-uid"));
}

Test(collect, default_values_leave_the_trace_whole)
{
    vt_guest_case_ok("pt-values");
    vt_assert_known_profile(vt_report("functions"), 500, 70);
    assert_no_loss("pt");
}

static void assert_followed_by_thread(const char *name, const char *cause)
{
    vt_assert_contains(vt_guest_case_ok("%s", name).err, cause);
    assert_threads_apart();
    cr_assert(has_gap("a new thread ran before"));
}

Test(collect, a_ring_for_each_thread_without_the_tsc)
{
    assert_followed_by_thread("pt-threads", "TSC");
}

Test(collect, a_ring_for_each_thread_in_a_pid_namespace)
{
    assert_followed_by_thread("trbe-namespace", "PID namespace");
}

Test(collect, a_sink_with_no_interrupt_is_emptied)
{
    vt_guest_case_ok("etr-forced");
    cr_assert(has_gap(PAUSED) || has_gap("was full"));
    /* The ring holds some 200 calls. */
    cr_assert_gt(vt_guest_calls(vt_report("functions"), "walk"), 600);
}

Test(collect, bursts_are_estimates)
{
    double calls = strtod(vt_guest_case_ok("pt-budget").out, NULL);
    json_object *report = vt_report("functions");
    double share = vt_guest_calls(report, "walk") / calls;

    cr_assert_not(vt_int(report, "exact"));
    cr_assert(share > 0.4 && share < 2, "estimated %.2f times the calls", share);
}

Test(collect, filters_by_function)
{
    vt_guest_case_ok("pt-filter");
    vt_assert_known_profile(vt_report("functions"), 200, 0);
    vt_guest_case_ok("trbe-filter");
    vt_assert_known_profile(vt_report("functions"), 200, 0);
}

Test(collect, filters_by_module)
{
    struct vt_run run = vt_guest_case_ok("pt-filter-out");

    cr_assert_str_eq(run.out, "0\n");
    vt_assert_contains(run.err, "no code that --filter names ran");
    vt_guest_case_ok("pt-filter-mapped");
    vt_assert_known_profile(vt_report("functions"), 200, 600);
    vt_guest_case_ok("pt-filter-in");
    vt_assert_known_profile(vt_report("functions"), 100, 0);
}

Test(collect, coresight_follows_a_contained_process_by_its_threads)
{
    vt_assert_contains(vt_guest_case_ok("trbe-container").err, "inside a PID namespace");
    vt_assert_known_profile(vt_report("functions"), 200, 0);
}

Test(collect, a_trigger_saves_what_led_up_to_it)
{
    vt_assert_contains(vt_guest_case_ok("pt-trigger").err, "the trigger was called");
    vt_assert_known_profile(vt_report("functions"), 50, 0);
}

Test(collect, only_a_slow_call_of_the_trigger_saves)
{
    vt_assert_contains(vt_guest_case_ok("pt-slower").err, "a call of the trigger was slow");
    vt_assert_known_profile(vt_report("functions"), 50, 70);
}

Test(collect, stop_at_ends_the_trace)
{
    vt_guest_case_ok("pt-stop-at");
    vt_assert_known_profile(vt_report("functions"), 50, 0);
}

Test(collect, during_is_left_to_the_soft_source)
{
    cr_assert_eq(vt_guest_case("pt-during").status, 125);
    vt_assert_contains(vt_guest_case_ok("pt-during-auto").err, "work only with `--source soft`");
    cr_assert_eq(vt_guest_calls(vt_report("functions"), "mark"), 1);
}

Test(collect, auto_prefers_hardware)
{
    vt_guest_case_ok("auto");
    vt_row(vt_report("summary"), "source", "intel-pt");
    vt_assert_known_profile(vt_report("functions"), 5, 0);
}

Test(collect, auto_falls_back_and_says_why)
{
    vt_assert_contains(vt_guest_case_ok("pt-fallback").err, "busy");
    vt_row(vt_report("summary"), "source", "soft");
}

Test(collect, the_kernel_saw_nothing_wrong)
{
    vt_guest_case("pt-launch");
    cr_assert_str_empty(
        vt_run_ok("sed -n '/simulator/,$p' ../dmesg | grep -A 20 -E 'WARNING|BUG' || true").out);
}
