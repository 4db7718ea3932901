/* The recipes of docs/investigations.md. */
#include <unistd.h>

#include "tests/cli/common.h"

#define SERVER VT_PROGRAM("cli/server")
#define BATCH VT_PROGRAM("cli/batch")

TestSuite(investigations, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 180);

static const char *joined(json_object *row, const char *field)
{
    return json_object_to_json_string_ext(vt_field(row, field), 0);
}

/* The scratch folder may be in memory, where fdatasync() does nothing. */
static void record_flushes(void)
{
    vt_record_soft("-- " SERVER " flush " VT_BUILD_DIR "/tests/cli/log.%d", getpid());
}

Test(investigations, why_names_the_prefix_of_the_slow_one_percent)
{
    vt_run_ok(SERVER " prefix 1000000000 & server=$!; trap 'kill $server' EXIT; "
                     "until grep -q libc /proc/$server/maps && [[ $(readlink /proc/$server/exe) == "
                     "*/server ]]; do sleep 0.01; done; vtrace record --source soft -p $server "
                     "--full --duration 1s -V handle:key/str && kill -0 $server");

    const char *why = vt_run_ok("vtrace report why --function handle --slowest 1%%").out;
    json_object *slowest = vt_item(vt_report("calls --function handle --top 1"), "rows", 0);

    vt_assert_contains(why, "\"adm:");
    vt_assert_contains(why, "audit");
    vt_assert_contains(joined(slowest, "values"), "adm:");
    vt_row(vt_report("functions --call %s", vt_string(slowest, "id")), "function", "audit");
}

Test(investigations, waits_name_the_blocked_stack_and_the_waker)
{
    record_flushes();

    json_object *wait = vt_item(vt_report("waits --function handle"), "rows", 0);
    json_object *threads = vt_report("threads");

    cr_assert_str_eq(vt_string(wait, "syscall"), "futex");
    vt_assert_contains(joined(wait, "stack"), "\"handle\"");
    vt_assert_contains(joined(wait, "waker_stack"), "\"flusher\",\"flush_table\"");
    cr_assert_str_eq(vt_string(wait, "waker_syscall"), "fdatasync");
    vt_assert_contains(joined(wait, "waker_syscall_stack"), "\"flush_table\",\"fdatasync\"");
    cr_assert_neq(vt_int(vt_row(threads, "tid", vt_string(wait, "waker_tid")), "pid"),
                  vt_int(wait, "waker_tid"));
    cr_assert_eq(vt_sum(vt_report("waits"), "total_ns"), vt_sum(threads, "wait_ns"));
    vt_assert_contains(vt_run_ok("vtrace report waits").out, "woken by thread");

    json_object *slowest =
        vt_item(vt_report("calls --function handle --cost wait --top 1"), "rows", 0);

    cr_assert_geq(vt_int(slowest, "wait_ns"), vt_int(wait, "max_ns"));
}

Test(investigations, the_summary_says_when_waiting_dominates)
{
    vt_record_soft("-- sleep 0.5");
    vt_assert_contains(vt_run_ok("vtrace report").out, "waiting dominates");
    vt_assert_contains(
        vt_string(vt_item(vt_report("functions --cost wall"), "rows", 0), "function"), "nanosleep");
    vt_assert_contains(vt_string(vt_item(vt_report("paths --cost wait"), "rows", 0), "function"),
                       "nanosleep");

    json_object *wait = vt_item(vt_report("waits"), "rows", 0);

    cr_assert_str_eq(vt_string(wait, "syscall"), "clock_nanosleep");
    cr_assert_geq(vt_int(wait, "total_ns"), 500000000);
}

Test(investigations, during_records_just_the_phase)
{
    vt_record_soft("-o whole.data -- " BATCH);
    vt_record_soft("--strict --during phase -- " BATCH " 100 100000");

    json_object *phase = vt_row(vt_report("functions -i whole.data"), "function", "phase");

    cr_assert_eq(vt_sum(vt_report("functions"), "self"), vt_int(phase, "total"));
}

Test(investigations, the_gate_passes_an_unchanged_program_twenty_times)
{
    vt_record_soft("--strict --during phase -o old.data -- " BATCH);
    vt_run_ok("vtrace report functions -i old.data --json > old.json");
    for (int i = 0; i < 20; i++) {
        vt_record_soft("--strict --during phase -- " BATCH);
        vt_run_ok("vtrace diff %s vtrace.data --fail-above 2", i % 2 ? "old.data" : "old.json");
    }
}

Test(investigations, the_gate_names_a_planted_regression)
{
    vt_record_soft("--strict --during phase -o old.data -- " BATCH);
    vt_record_soft("--strict --during phase -o new.data -- " BATCH "-slower");

    struct vt_run run = vt_run("vtrace diff old.data new.data --fail-above 2 --json");
    json_object *report = json_tokener_parse(run.out);
    json_object *worst = vt_item(report, "rows", 0);

    cr_assert_eq(run.status, 3);
    cr_assert_str_eq(vt_string(worst, "function"), "scan");
    cr_assert_str_eq(vt_string(worst, "status"), "regressed");
    cr_assert_float_eq(vt_double(vt_row(report, "function", "phase"), "change"), 5.5, 1.5);
    vt_assert_contains(run.err, "regression: scan grew");
    vt_assert_contains(run.err, g_strdup_printf("on the path batch.c:%ld",
                                                vt_line_of(VT_CLI_SOURCE("batch.c"), "planted")));
    vt_run_ok("vtrace diff old.data new.data --fail-above 10 && vtrace diff new.data "
              "old.data --fail-above 2");
    vt_run_ok("vtrace report functions -i old.data --json | sed "
              "'1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' "
              "> old.json");
    cr_assert_eq(vt_run("vtrace diff old.json new.data --function phase --fail-above 2").status, 3);
}

Test(investigations, the_gate_never_passes_what_it_cannot_compare)
{
    vt_record_soft("-- " BATCH);
    vt_run_ok("head -c -20 vtrace.data > cut.data && vtrace report functions --json --top 3 > "
              "top.json && "
              "vtrace report functions --json --function scan > scan.json");

    const char *const cases[][2] = {
        {"vtrace.data cut.data", "not exact"},
        {"cut.data vtrace.data", "not exact"},
        {"vtrace.data vtrace.data --function nothing", "matches 'nothing'"},
        {"scan.json vtrace.data --function phase", "no function is on both sides"},
        {"top.json vtrace.data", "without --top"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct vt_run run = vt_run("vtrace diff %s --fail-above 2", cases[i][0]);

        cr_assert_eq(run.status, 1, "%s", cases[i][0]);
        vt_assert_contains(run.err, cases[i][1]);
    }
}

Test(investigations, diff_shows_values_system_calls_and_spread)
{
    for (int width = 100; width <= 250; width += 50)
        vt_record_soft("-V scan:width -o %d.data -- " BATCH " %d", width, width);

    const char *text = vt_run_ok("vtrace diff 100.data 200.data --under phase").out;

    vt_assert_contains(text, "width was 100, and is now 200");
    vt_assert_contains(text, "4  system calls: getppid");

    json_object *scan = vt_row(
        json_tokener_parse(
            vt_run_ok(
                "vtrace diff --old 100.data --old 200.data --new 150.data --new 250.data --json")
                .out),
        "function", "scan");

    cr_assert_str_eq(vt_string(scan, "status"), "noise");
    cr_assert_eq(vt_int(scan, "old_min"),
                 vt_int(vt_row(vt_report("functions -i 100.data"), "function", "scan"), "total"));
    cr_assert_eq(vt_int(scan, "new_max"),
                 vt_int(vt_row(vt_report("functions -i 250.data"), "function", "scan"), "total"));
}

Test(investigations, diff_matches_clones_and_notices_another_library)
{
    vt_run_ok("echo 'int helper(void) { return 1; }' | gcc -shared -x c - -o libhelp.so");
    vt_record_soft("-o old.data -- env LD_PRELOAD=./libhelp.so " BATCH);
    vt_run_ok("echo 'int helper(void) { return 2; }' | gcc -shared -x c - -o libhelp.so && objcopy "
              "--redefine-sym scan=scan.isra.0 " BATCH " renamed");
    vt_record_soft("-o new.data -- env LD_PRELOAD=./libhelp.so ./renamed");

    const char *out = vt_run_ok("vtrace diff old.data new.data --json").out;

    cr_assert_str_eq(vt_string(vt_row(json_tokener_parse(out), "function", "scan"), "status"),
                     "same");
    vt_assert_contains(out, "the build of libhelp.so differs");
}
