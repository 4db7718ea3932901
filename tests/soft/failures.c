/* When something goes wrong: a clear message, the right status, and nothing lost. */
#include <signal.h>
#include <unistd.h>

#include "tests/soft/target.h"

#define LONG_RUN "bzip2 -c " VT_VTRACE " | cksum"

TestSuite(failures, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static void assert_fails(const char *arguments, int status, const char *message)
{
    struct vt_run run = vt_run(VT_RECORD "%s", arguments);

    cr_assert_eq(run.status, status, "%s gave %d: %s", arguments, run.status, run.err);
    vt_assert_contains(run.err, message);
}

Test(failures, a_command_that_cannot_run_costs_no_earlier_recording)
{
    vt_run_ok("echo new >vtrace.data; echo old >vtrace.data.old; touch plain; "
              "echo '#!/nowhere' >script; chmod +x script");
    assert_fails("-- no-such-command", 127, "command not found");
    assert_fails("-- ./plain", 126, "permission denied");
    assert_fails("-- ./script", 127, "interpreter");
    assert_fails("-V no_such_function:x -- touch ran", 125, "no_such_function");
    assert_fails("-o missing/out -- touch ran", 125, "cannot write missing/out");
    assert_fails("-o /dev/full -- touch ran", 125, "No space left");
    assert_fails("--duration 5 -- touch ran", 125, "unit");
    cr_assert_str_eq(vt_run_ok("cat vtrace.data*; ls").out,
                     "new\nold\nplain\nscript\nvtrace.data\nvtrace.data.old\n");
}

Test(failures, the_earlier_recording_is_kept_and_the_new_one_is_private)
{
    cr_assert_str_eq(vt_run_ok("echo earlier >vtrace.data; " VT_RECORD
                               "-- true; cat vtrace.data.old; "
                               "stat -c %%a vtrace.data")
                         .out,
                     "earlier\n600\n");
}

Test(failures, the_command_inherits_just_what_vtrace_did)
{
    /* A shell blocks signals while it starts a child, so those are read with no shell. */
    static const char *const shows[] = {"sh -c 'ls /proc/$$/fd; ulimit -a; env; exit 42'",
                                        "grep -E '^Sig(Blk|Ign)' /proc/self/status"};

    for (size_t i = 0; i < G_N_ELEMENTS(shows); i++) {
        struct vt_run plain = vt_run("trap '' USR1; env -u _ %s 7</dev/null", shows[i]);
        struct vt_run traced =
            vt_run("trap '' USR1; " VT_RECORD "-- env -u _ %s 7</dev/null", shows[i]);

        cr_assert_str_eq(traced.out, plain.out);
        cr_assert_eq(traced.status, i ? 0 : 42);
    }
}

Test(failures, a_crash_is_traced_up_to_the_faulting_instruction)
{
    assert_fails("-- " VT_SOFT("phases") " crash", 128 + SIGSEGV, "SIGSEGV");
    cr_assert_eq(vt_calls("step"), 10);
    vt_assert_contains(vt_run_ok("vtrace report").out, "Segmentation fault");
}

Test(failures, endless_loops_and_recursion_with_no_branch_are_counted)
{
    vt_run_ok("echo '.globl _start; _start: cmpq $1, (%%rsp); ja 2f; mov %%rsp, %%rax; 1: sub $64, "
              "%%rax; "
              "movb $0, (%%rax); jmp 1b; 2: sub $4096, %%rsp; call 2b' | gcc -nostdlib -static -x "
              "assembler -o endless -");
    for (int recursion = 0; recursion < 2; recursion++) {
        assert_fails(recursion ? "-- ./endless again" : "-- ./endless", 128 + SIGSEGV, "no gaps");
        cr_assert_eq(vt_length(vt_report("gaps"), "rows"), 0);
        cr_assert_gt(vt_int(vt_item(vt_report("threads"), "rows", 0), "instructions"), 1000);
    }
}

Test(failures, the_size_limit_ends_the_trace_and_not_the_command)
{
    struct vt_run run = vt_run_ok(VT_RECORD "--max-size 8M -- " LONG_RUN);

    cr_assert_str_eq(run.out, vt_run_ok(LONG_RUN).out);
    vt_assert_contains(run.err, "size limit of 8.0");
    vt_assert_contains(run.err, "% of the run");
    vt_run_ok("test $(stat -c %%s vtrace.data) -le $((8 << 20))");
    cr_assert_not(json_object_get_boolean(vt_field(vt_report("functions"), "exact")));
    cr_assert_gt(vt_calls("BZ2_blockSort"), 0);
    assert_fails("--strict --max-size 8M -- " LONG_RUN, 125, "--strict");
}

Test(failures, a_full_disk_does_the_same)
{
    if (vt_run("unshare --mount true").status)
        cr_skip_test("this user cannot mount a small file system");

    struct vt_run run =
        vt_run("mkdir small; unshare --mount bash -o pipefail -c 'mount -t tmpfs -o size=8M none "
               "small; " VT_RECORD "--max-size 1G -o small/data -- " LONG_RUN
               "; echo $?; cp small/data vtrace.data'");

    cr_assert_str_eq(run.out, g_strconcat(vt_run_ok(LONG_RUN).out, "125\n", NULL));
    vt_assert_contains(run.err, "No space left");
    cr_assert_gt(vt_calls("BZ2_blockSort"), 0);
}

Test(failures, limits_that_leave_no_room_for_tracing_leave_the_command_alone)
{
    for (const char *option = "fv"; *option; option++) {
        struct vt_run run = vt_run_ok("touch stop; ulimit -%c %d; " VT_RECORD "-- " VT_SOFT("busy"),
                                      *option, *option == 'f' ? 1000 : 8000000);

        cr_assert_str_eq(run.out, "ready\ndone\n");
        vt_assert_contains(run.err, g_strdup_printf("ulimit -%c", *option));
    }
}

Test(failures, ctrl_c_reaches_the_command_and_keeps_the_recording)
{
    GPid pid = vt_start_target(VT_RECORD "-- " VT_SOFT("busy") " 2>err");

    g_usleep(100000);
    kill(-pid, SIGINT);
    cr_assert_eq(vt_finish(pid), 128 + SIGINT);
    cr_assert_gt(vt_calls("compare"), 0);
    cr_assert_eq(vt_length(vt_report("gaps"), "rows"), 0);
}

Test(failures, a_signal_to_vtrace_alone_only_ends_the_trace)
{
    GPid pid = vt_start_target(VT_RECORD "-- " VT_SOFT("busy") " 2>err");

    kill(pid, SIGTERM);
    vt_await("grep -q 'waiting for' err");
    vt_assert_untouched((GPid)strtol(vt_run_ok("pgrep -P %d -x busy", pid).out, NULL, 10));
    vt_finish_target(pid);
    cr_assert_eq(vt_calls("main"), 1);
}

Test(failures, a_child_that_outlives_the_command_is_let_go)
{
    vt_run_ok(VT_RECORD "-- sh -c '" VT_SOFT(
        "busy") " >out 2>&1 & echo $! >pid; until test -s out; do :; done'");
    vt_assert_untouched((GPid)strtol(vt_run_ok("cat pid").out, NULL, 10));
    vt_await("touch stop; grep -q done out");
}
