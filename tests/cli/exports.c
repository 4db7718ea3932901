/* Each export, read by the program that it is for. */
#include "tests/cli/common.h"

static void record_shop(void)
{
    vt_enter_scratch();
    vt_record_soft("-V price:items --value-period 1 -- " VT_SHOP);
}

TestSuite(exports, .init = record_shop, .fini = vt_leave_scratch, .timeout = 180);

static int64_t cost_of(const char *function, const char *field)
{
    return vt_int(vt_row(vt_report("functions"), "function", function), field);
}

static int64_t instructions(void)
{
    return vt_int(vt_item(vt_report("summary"), "rows", 0), "instructions");
}

Test(exports, folded_stacks_hold_every_instruction)
{
    vt_run_ok("vtrace export folded -o folded");
    cr_assert_eq(vt_number("awk '{ sum += $NF } END { print sum }' folded"), instructions());
    cr_assert_eq(vt_number("sed -n 's/.*;main;price;wrap //p' folded"), cost_of("wrap", "self"));
}

Test(exports, pprof_reads_costs_and_labels)
{
    vt_run_ok("vtrace export pprof -o p.pb.gz && go tool pprof -top -nodecount=1000 p.pb.gz > top");
    cr_assert_eq(vt_number("awk '$NF == \"price\" { print $1 }' top"), cost_of("price", "self"));
    cr_assert_eq(vt_number("awk '$NF == \"price\" { print $4 }' top"), cost_of("price", "total"));
    vt_run_ok("go tool pprof -top -sample_index=sampled_calls -focus='^price$' -ignore=wrap "
              "-tagfocus='items=^40$' p.pb.gz > tagged");
    cr_assert_eq(vt_number("awk '$NF == \"price\" { print $1 }' tagged"), 33);
}

Test(exports, callgrind_annotate_reads_own_and_inclusive_costs)
{
    vt_run_ok("vtrace export callgrind -o out");

    struct vt_run own =
        vt_run_ok("callgrind_annotate --show=Ir --threshold=100 --auto=yes out | tr -d , > own");

    cr_assert_str_empty(own.err);
    vt_run_ok("callgrind_annotate --show=Ir --threshold=100 --auto=no --inclusive=yes out | tr -d "
              ", > inclusive");
    cr_assert_eq(vt_number("grep 'PROGRAM TOTALS' own"), instructions());
    cr_assert_eq(vt_number("grep 'shop.c:price \\[' own"), cost_of("price", "self"));
    cr_assert_eq(vt_number("grep 'shop.c:price \\[' inclusive"), cost_of("price", "total"));
    vt_run_ok("grep -A 1 '/\\* bulk \\*/' own | grep 'wrap (100x)'");
}

Test(exports, genhtml_reads_coverage)
{
    vt_run_ok("vtrace export lcov -o shop.info");

    struct vt_run run = vt_run_ok("genhtml --branch-coverage -o html shop.info");

    cr_assert_str_empty(run.err);
    vt_assert_contains(run.out, "(6 of 7 functions)");
    vt_run_ok("grep -r '/\\* bulk \\*/' html | grep 'lineCov\">  *100 :'");
    vt_run_ok("grep -r '/\\* never runs \\*/' html | grep 'lineNoCov\">  *0 :'");
    vt_run_ok("grep -r '/\\* bulk test \\*/' html | grep 'was taken 900 times'");
}

Test(exports, bolt_makes_a_working_binary)
{
    vt_copy_enough();
    vt_run_ok("gcc -O2 -g -Wl,--emit-relocs enough.c -o enough");
    vt_record_soft("-- ./enough " VT_ENOUGH_ARGUMENTS);

    const char *log = vt_run_ok("vtrace export bolt -o enough.fdata && llvm-bolt-16 enough -data "
                                "enough.fdata -o enough.bolt "
                                "-reorder-blocks=ext-tsp -reorder-functions=hfsort "
                                "-split-functions -dyno-stats 2>&1 | tee log")
                          .out;

    cr_assert(!strstr(log, "invalid"), "%s", log);
    cr_assert_geq(vt_number("sed -n 's/^BOLT-INFO: \\([0-9]*\\) out of .* non-empty execution "
                            "profile.*/\\1/p' log"),
                  6);
    vt_run_ok("diff <(./enough 100 7 13) <(./enough.bolt 100 7 13)");

    int64_t before = vt_sum(vt_report("branches --module enough"), "taken");

    vt_record_soft("-- ./enough.bolt " VT_ENOUGH_ARGUMENTS);
    cr_assert_lt(vt_sum(vt_report("branches --module enough.bolt"), "taken"), before);
}

Test(exports, clang_uses_the_sample_profile)
{
    const char *clang =
        "clang -O2 -gline-tables-only -gdwarf-4 -fdebug-info-for-profiling " VT_CLI_SOURCE(
            "shop.c");

    vt_run_ok("%s -o shop", clang);
    vt_record_soft("-- ./shop");
    vt_run_ok("vtrace export autofdo -o shop.prof && llvm-profdata merge --sample shop.prof -o "
              "shop.afdo");
    vt_assert_contains(vt_run_ok("llvm-profdata show --sample --function=wrap shop.afdo").out,
                       "inlined callee: tax");

    struct vt_run run = vt_run_ok("%s -fprofile-sample-use=shop.afdo -S -emit-llvm -o -", clang);

    cr_assert_str_empty(run.err);
    vt_assert_contains(run.out, "!\"function_entry_count\", i64 1001}");
    vt_assert_contains(run.out, "!\"branch_weights\", i32 101, i32 901}");
    vt_run_ok("%s -fprofile-sample-use=shop.afdo -o tuned && diff <(./shop) <(./tuned)", clang);
}

static void assert_perf_sees_the_same_branches(void)
{
    vt_run_ok(
        "vtrace export perf -o perf.data && "
        "vtrace script branches | awk '/ => / { print $2, $4, $7 }' | sort -s -n -k 1,1 > ours");

    struct vt_run run = vt_run_ok(
        "perf script -i perf.data --itrace=be -F tid,ip,addr | "
        "awk '$2 != \"0\" && $4 != \"0\" { print $1, $2, $4 }' | sort -s -n -k 1,1 > theirs");

    cr_assert_str_empty(run.err);
    cr_assert_gt(vt_number("wc -l < ours"), 10000);
    vt_run_ok("diff ours theirs | head");
}

Test(exports, perf_script_gives_the_same_branches)
{
    assert_perf_sees_the_same_branches();
    cr_assert_eq(vt_sum(vt_report("functions -i perf.data"), "self"), instructions());
    vt_assert_contains(vt_run_ok("perf script -i perf.data --itrace=b -F ip,sym | sort -u").out,
                       " by_card");
}

Test(exports, perf_follows_an_exec_of_a_program_that_is_gone)
{
    vt_run_ok("cp " VT_SHOP " gone");
    vt_record_soft("-- setarch -R env sh -c './gone 10; exec ./gone'");
    vt_run_ok("rm gone");
    assert_perf_sees_the_same_branches();
}

Test(exports, perf_tells_apart_the_threads_of_a_hardware_trace_by_cpu)
{
    const char *bundle = "\"$VTRACE_TEST_TRACES\"/lldb/intelpt-multi-core-trace/trace.json";

    if (vt_run("test -e %s", bundle).status)
        cr_skip("LLDB's multi-core trace is not in VTRACE_TEST_TRACES");
    vt_run_ok("vtrace export perf -i %s -o perf.data", bundle);

    json_object *threads = vt_report("threads -i %s", bundle),
                *again = vt_report("threads -i perf.data");

    cr_assert_eq(vt_length(threads, "rows"), 2);
    for (size_t i = 0; i < 2; i++) {
        json_object *thread = vt_item(threads, "rows", i);
        int64_t theirs = vt_number("perf script -i perf.data --itrace=i1i -F tid | grep -cw %ld",
                                   vt_int(thread, "tid"));

        /* Both traces break off, and perf walks on a few instructions past that. */
        cr_assert_lt(labs(theirs - vt_int(thread, "instructions")), 10);
        cr_assert_eq(vt_int(vt_item(again, "rows", i), "instructions"),
                     vt_int(thread, "instructions"));
    }
}

Test(exports, raw_trace_stands_alone_across_an_exec)
{
    vt_run_ok("cp " VT_SHOP " gone");
    vt_record_soft("-- setarch -R env sh -c 'exec ./gone'");
    vt_run_ok("rm gone && vtrace export pt -o first && mv first moved && ls moved/*.2.pt");
    cr_assert_eq(vt_number(VT_PROGRAM("exact/ptcheck") " moved/*.pt"), instructions());
    vt_assert_contains(vt_run("vtrace export pt -o moved").err, "already holds a trace");
}

/* No registry that the project uses has Perfetto's trace processor, so protoc stands in. */
static void decode_perfetto(const char *options)
{
    vt_run_ok("vtrace export perfetto -o trace %s && protoc -I " VT_SOURCE_DIR
              "/cli/export --decode=perfetto.Trace perfetto.proto < trace > text",
              options);
    vt_run_ok("awk '/timestamp:/ { time = $2 } "
              "/TYPE_SLICE/ { if (time < last) exit 1; last = time; depth += /BEGIN/ ? 1 : -1; if "
              "(depth < 0) exit 1 } "
              "END { if (depth) exit 1 }' text");
}

Test(exports, perfetto_has_nested_slices_with_values_and_waits)
{
    decode_perfetto("");
    cr_assert_eq(vt_number("grep -c 'name: \"price\"' text"), 1000);
    cr_assert_eq(vt_number("grep -A 1 'string_value: \"3\"' text | grep -c 'name: \"items\"'"),
                 900);
    vt_run_ok("grep -A 1 'categories: \"wait\"' text | grep 'name: \"write\"'");
}

Test(exports, perfetto_keeps_the_one_long_call_of_a_long_trace)
{
    vt_run_ok(
        "echo 'volatile int sink; void step(int n) { while (n--) sink++; } int main(void) { for "
        "(int i = 0; i < 3000000; i++) step(i == 2000000 ? 1000000 : 4); }' | gcc -x c - -o steps");
    vt_record_soft("-- ./steps");
    decode_perfetto("--top 1000");
    cr_assert_eq(vt_number("grep -c 'name: \"step\"' text"), 1);
    vt_run_ok(
        "grep 'uint_value: %ld$' text",
        vt_int(vt_item(vt_report("calls --function step --top 1"), "rows", 0), "instructions"));
}

Test(exports, perfetto_keeps_the_longest_calls)
{
    decode_perfetto("--top 200");
    cr_assert_leq(vt_number("grep -c 'categories: \"call\"' text"), 252);
    vt_run_ok("grep 'name: \"main\"' text && grep 'calls shorter than' text");
}
