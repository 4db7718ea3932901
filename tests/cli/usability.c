/* Bad input, awkward text, pipes and terminals. */
#include "tests/cli/common.h"

TestSuite(usability, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static void assert_fails(const char *command, int status, const char *message)
{
    struct vt_run run = vt_run("%s", command);

    cr_assert_eq(run.status, status, "`%s` exited with %d: %s", command, run.status, run.err);
    vt_assert_contains(run.err, message);
}

Test(usability, every_command_has_help_with_examples)
{
    vt_run_ok(
        "for command in $(vtrace --help | sed -n '/^Commands/,/^$/s/^  \\([a-z]*\\).*/\\1/p'); do "
        "vtrace $command --help | grep -A 1 '^Examples:' | grep vtrace || exit 1; done | grep "
        "'vtrace report'");
}

Test(usability, mistakes_name_their_cause)
{
    assert_fails("vtrace reprot", 2, "no command 'reprot'");
    assert_fails("vtrace report", 1, "there is no vtrace.data: make a recording");
    vt_record_soft("-- " VT_SHOP);
    assert_fails("vtrace report function", 2, "is not one of summary, functions");
    assert_fails("vtrace report vtrace.data", 2, "name a recording with -i");
    assert_fails("vtrace report --nonsense", 2, "no option '--nonsense'");
    assert_fails("vtrace report --top", 2, "needs an argument");
    assert_fails("vtrace report --top 0", 2, "--top: '0' is not a whole number");
    assert_fails("vtrace report --time 5-7", 2, "give a number and a unit");
    assert_fails("vtrace report --time 2s-1s", 2, "does not end after it starts");
    assert_fails("vtrace report --time 1h-", 1, "starts after the recording");
    assert_fails("vtrace report calls", 2, "needs --function");
    assert_fails("vtrace report paths --function nothing", 1,
                 "no function that ran matches 'nothing'");
    assert_fails("vtrace report paths --module nothing", 1, "no module that ran matches 'nothing'");
    assert_fails("vtrace export pprof", 2, "needs -o PATH");
    assert_fails("vtrace export folded -o no/such", 1, "no/such: No such file");
    assert_fails("vtrace export folded -o /dev/full", 1, "No space left");
    assert_fails("vtrace script insns > /dev/full", 1, "cannot write the output");
    assert_fails("vtrace report > /dev/full", 1, "cannot write the output");
    assert_fails("echo text > notes; vtrace report -i notes", 1, "notes");
}

Test(usability, the_summary_tells_of_a_crash)
{
    vt_run_ok("printf 'int peek(int *at) {\\nreturn *at;\\n}\\nint main(void) { return peek(0); }' "
              "> crash.c && gcc -g crash.c -o crash");
    cr_assert_eq(vt_run("ulimit -c 0; vtrace record --source soft -- ./crash").status, 139);
    vt_assert_contains(vt_run_ok("vtrace report").out,
                       "signal 11 (Segmentation fault) in peek (crash.c:2)");
    vt_assert_contains(vt_run_ok("vtrace script calls | tail -40").out, "peek(");
}

Test(usability, the_summary_shows_values_that_have_no_trace)
{
    if (vt_run("vtrace record --source none -V price:items -- " VT_SHOP).status == 125)
        cr_skip("this user cannot attach uprobes");
    vt_run_ok("vtrace report | grep -A 2 'Sampled values' | grep 'price .* items'");
}

Test(usability, an_export_destroys_nothing)
{
    vt_record_soft("-- " VT_SHOP);
    assert_fails("vtrace export folded -o vtrace.data", 2, "is a recording");
    assert_fails("vtrace report --html vtrace.data", 2, "is a recording");
    assert_fails("echo earlier > out; vtrace export folded --function nothing -o out", 1,
                 "nothing");
    vt_assert_contains(
        vt_run_ok("cp out log; vtrace export folded -o /dev/stdout >> log; cat log; rm log").out,
        "earlier\n");
    cr_assert_str_eq(vt_run_ok("cat out; ls").out, "earlier\nout\nvtrace.data\n");
}

static void assert_marked_everywhere(const char *input, const char *note)
{
    json_object *report = vt_report("functions -i %s", input);

    cr_assert_not(json_object_get_boolean(vt_field(report, "exact")));
    cr_assert_gt(vt_sum(report, "self"), 0);
    vt_assert_contains(vt_run_ok("vtrace report -i %s", input).out, note);
    vt_assert_contains(vt_run_ok("vtrace report functions --csv -i %s", input).out, ",false\n");
    vt_assert_contains(vt_run_ok("vtrace script --top 1 -i %s", input).err, "vtrace: ");
    vt_assert_contains(vt_run_ok("vtrace export folded -o out -i %s", input).err, note);
    vt_run_ok("vtrace report --html page -i %s && grep -F '%s' page > found", input, note);
}

/* A static program with no DWARF, so that the file ends in trace. */
static void record_gzip(void)
{
    vt_run_ok("seq 300000 > numbers");
    vt_record_soft("-- busybox gzip -9 -k numbers");
}

Test(usability, a_truncated_recording_reads_up_to_the_cut)
{
    record_gzip();
    vt_run_ok("head -c $(($(stat -c %%s vtrace.data) * 7 / 8)) vtrace.data > cut.data");
    assert_marked_everywhere("cut.data", "cut.data was cut short");
    assert_fails("head -c 5 vtrace.data > stub.data; vtrace report -i stub.data", 1, "stub.data");
}

Test(usability, estimates_are_marked)
{
    vt_record_soft("--budget 10 -- " VT_SHOP " 200000000");
    assert_marked_everywhere("vtrace.data", "counts are estimates");
    vt_run_ok("vtrace report functions | grep '~[0-9,]* .* price$'");
    cr_assert_gt(vt_double(vt_item(vt_report("summary"), "rows", 0), "overhead_percent"), 0);
}

Test(usability, a_budget_that_caught_nothing_is_not_exact)
{
    vt_record_soft("--budget 1 -- sleep 0.05");
    cr_assert_not(json_object_get_boolean(vt_field(vt_report("summary"), "exact")));
}

Test(usability, deep_recursion_keeps_both_ends_of_a_stack)
{
    vt_run_ok("echo 'int down(int n) { return n ? down(n - 1) + 1 : 0; } int main(void) { return "
              "down(3000) != 3000; }' | gcc -x c - -o deep");
    vt_record_soft("-- ./deep");
    cr_assert_eq(vt_number("vtrace export folded --function down -o - | grep -c ';main;down'"),
                 3001);
    cr_assert_eq(
        vt_number(
            "vtrace export folded -o - | awk -F ';' 'NF > most { most = NF } END { print most }'"),
        1024);
    vt_assert_contains(vt_run_ok("vtrace diff vtrace.data vtrace.data").out,
                       "\nNo function changed.\n");
}

Test(usability, damage_is_a_gap)
{
    record_gzip();
    vt_run_ok("printf damaged | dd of=vtrace.data bs=1 conv=notrunc seek=$(($(stat -c %%s "
              "vtrace.data) * 7 / 8))");

    json_object *gaps = vt_report("gaps");

    cr_assert_not(json_object_get_boolean(vt_field(gaps, "exact")));
    cr_assert_geq(vt_length(gaps, "rows"), 1);
    vt_assert_contains(vt_run_ok("vtrace report").out,
                       vt_string(vt_item(gaps, "rows", 0), "cause"));
}

Test(usability, text_from_the_target_stays_text)
{
    static const char *const commands[] = {"report",
                                           "report functions",
                                           "report tree",
                                           "report threads",
                                           "report paths --json",
                                           "report paths --csv",
                                           "report calls --function greet",
                                           "report annotate --function main",
                                           "report branches",
                                           "script calls",
                                           "script branches",
                                           "script insns --under main --top 500",
                                           "export folded -o -",
                                           "export callgrind -o -"};

    vt_record_soft("-V greet:name/str -- " VT_PROGRAM("cli/odd_names"));
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        const char *out = vt_run_ok("vtrace %s", commands[i]).out;

        cr_assert(*out && g_utf8_validate(out, -1, NULL) && !strchr(out, '\033'), "%s",
                  commands[i]);
    }
    vt_row(vt_report("functions"), "function", "\\x1b[31mred\\xff");
    vt_assert_contains(vt_run_ok("vtrace report functions --csv").out, ",\"'=SUM(1,2);x\",");
    vt_assert_contains(vt_run_ok("vtrace export folded -o -").out, ";main;=SUM(1,2)_x ");
}

Test(usability, a_changed_source_is_flagged)
{
    vt_run_ok("sed 's/$/\\r/' " VT_CLI_SOURCE("shop.c") " > shop.c && gcc -O1 -g shop.c -o shop");
    vt_record_soft("-- ./shop");

    const char *before = vt_run_ok("vtrace report annotate --function price").out;

    vt_assert_contains(before, "/* bulk test */\n");
    cr_assert_null(strstr(before, "has changed"));
    vt_run_ok("sed -i '1i int added;' shop.c");
    vt_assert_contains(vt_run_ok("vtrace report annotate --function price").out,
                       "shop.c has changed since");
    vt_assert_contains(vt_run_ok("vtrace report lines --function price").out,
                       "shop.c has changed since");
    vt_assert_contains(vt_run_ok("vtrace export lcov -o out").err, "shop.c has changed since");
    vt_assert_contains(vt_run_ok("vtrace report --html -").out, "shop.c has changed since");
    vt_assert_contains(vt_run_ok("rm shop.c; vtrace report annotate --function price").out,
                       "cannot read the source file");
}

Test(usability, piping_into_head_ends_quietly)
{
    vt_record_soft("-- " VT_SHOP " 100000");

    struct vt_run run = vt_run("trap '' PIPE; vtrace script insns | head -1; vtrace report "
                               "branches --json | head -1; vtrace export callgrind -o - | head -1");

    cr_assert_str_empty(run.err);
    vt_assert_contains(run.out, "callgrind format");
}

Test(usability, colour_and_the_pager_are_for_terminals)
{
    const char *environment = "env -u NO_COLOR TERM=xterm VTRACE_PAGER='sed s/^/paged:/'";

    vt_record_soft("-- " VT_SHOP);

    const char *piped = vt_run_ok("%s vtrace report", environment).out;
    const char *terminal = vt_run_ok("%s script -qec 'vtrace report' /dev/null", environment).out;

    cr_assert(!strchr(piped, '\033') && !strstr(piped, "paged:"));
    vt_assert_contains(terminal, "paged:\033[1mCostliest functions");
    vt_assert_contains(
        vt_run_ok("%s NO_COLOR=1 script -qec 'vtrace report' /dev/null", environment).out,
        "paged:Costliest functions");
}
