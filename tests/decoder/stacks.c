#include "tests/decoder/support.h"

TestSuite(stacks, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static long deepest(void)
{
    return atol(vt_run_ok(VT_DUMP " -c vtrace.data | awk -F';' '/^context/ && NF > most { most = "
                                  "NF } END { print most }'")
                    .out);
}

Test(stacks, tail_calls_keep_their_callers_and_never_pile_up)
{
    vt_record_flows("tails");
    cr_assert_str_eq(vt_stacks_of("", "last"), "main;tails;middle;last calls=1\n");
    cr_assert_str_eq(vt_stacks_of("", "(even|odd)"),
                     "main;tails;even calls=5001\nmain;tails;even;odd calls=5000\n");
}

Test(stacks, a_stub_and_lazy_binding_give_way_to_the_real_function)
{
    vt_record_flows("tails");
    cr_assert_str_eq(vt_stacks_of("", "qsort(@plt)?"),
                     "main;tails;qsort calls=1\nmain;tails;qsort@plt calls=1\n");
    vt_assert_contains(vt_stacks_of("", "compare"), "main;tails;qsort;");
}

Test(stacks, recursion_counts_once_in_the_total)
{
    unsigned long calls, self, total;

    vt_record_flows("recursion");
    cr_assert_eq(sscanf(vt_dump("-u", "^routine fibonacci "), "routine fibonacci calls=%lu %lu %lu",
                        &calls, &self, &total),
                 3);
    cr_assert_eq(calls, 57313);
    cr_assert_eq(total, self);
}

Test(stacks, longjmp_under_recursion_lands_in_the_frame_that_called_setjmp)
{
    vt_record_flows("jumps");
    cr_assert_str_eq(vt_stacks_of("", "mark"),
                     "main;jumps;dive;dive;dive;mark calls=100\nmain;jumps;mark calls=1\n");
    vt_assert_contains(vt_dump("", "^instructions"), "guesses=0");
    cr_assert_str_eq(vt_run_ok(VT_DUMP " --frames vtrace.data | grep -c '^unwound .*;dive$'").out,
                     "300\n");
}

Test(stacks, exceptions_under_recursion_land_by_their_tables)
{
    vt_run_ok("vtrace record --source soft -- " VT_PROGRAM("decoder/throws"));
    cr_assert_str_eq(vt_stacks_of("", "(caught|cleaned)"),
                     "main;dive;dive;caught calls=10\nmain;dive;dive;dive;dive;cleaned calls=10\n");
    vt_assert_contains(vt_dump("", "^instructions"), "guesses=0");
}

Test(stacks, handlers_run_on_top_of_what_they_interrupt)
{
    vt_record_flows("signals");
    cr_assert_str_eq(vt_stacks_of("", "(handler|last)"),
                     "main;signals;kill;handler calls=20\n"
                     "main;signals;last calls=20\nmain;signals;trap;handler calls=20\n");
}

Test(stacks, each_fibre_has_its_own)
{
    vt_record_flows("fibres");
    cr_assert_str_eq(
        vt_stacks_of("", "mark"),
        "main;fibres;mark calls=1\nping;mark calls=500\npong;nested;last;mark calls=1000\n");
    cr_assert_lt(deepest(), 30);
}

Test(stacks, a_forked_child_has_its_parents)
{
    vt_run_ok("vtrace record --source soft -- " VT_PROGRAM("exact/family"));
    cr_assert_str_empty(vt_dump("-c", "^context (main|work|fork|_Fork)"));
    vt_assert_contains(vt_dump("", "^routine work"), "calls=1000 ");
}

Test(stacks, goroutines_do_not_deepen_them)
{
    if (vt_run("command -v go").status)
        cr_skip_test("go is not installed");
    vt_run_ok("cp " VT_SOURCE_DIR
              "/tests/decoder/programs/relay.go . && GOCACHE=$PWD/cache go build relay.go");
    vt_run_ok("vtrace record --source soft -- ./relay");
    vt_assert_contains(vt_dump("", "^routine main.mark "), "calls=6000 ");
    cr_assert_str_empty(vt_run_ok(VT_DUMP " -c vtrace.data | awk '$1 == \"context\" && $2 ~ "
                                          "/main.mark$/ && $2 !~ /(^|;)main.pass;main.mark$/'")
                            .out);
    cr_assert_lt(deepest(), 60);
}
