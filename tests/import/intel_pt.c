/* Intel PT from the single-stepper, saved as perf, LLDB or nothing at all would, reads back. */
#include "tests/import/checks.h"

#define IMPORT "import --pt packets --cpu 6/85/4 "

TestSuite(intel_pt, .init = vt_enter_isolated, .fini = vt_leave_scratch, .timeout = 120);

static void assert_reads_back(const char *options)
{
    vt_make_intel_pt(options);
    vt_assert_lists_ran("-i trace");
}

Test(intel_pt, forms_of_perf_data)
{
    assert_reads_back("--per-thread --untimed --record-bytes 1000000");
    /* perf itself reads what the test writes. */
    cr_assert_eq(atoll(vt_run_ok("perf script -i trace --itrace=i1i -F ip | wc -l").out),
                 vt_count_ran());
    assert_reads_back("--per-thread");
    assert_reads_back("");
    assert_reads_back("--form zstd");
    assert_reads_back("--form pipe");
    vt_run_ok("cat trace | vtrace import -i - -o piped");
    vt_assert_lists_ran("-i piped");
}

Test(intel_pt, overlapping_snapshots_and_samples_count_once)
{
    assert_reads_back("--ring snapshots");
    assert_reads_back("--ring samples");
    vt_make_intel_pt("--ring samples --lose overwritten");
    vt_assert_gap("-i trace", "overwritten between two snapshots");
    cr_assert_eq(vt_int(vt_summary("-i trace"), "gaps"), 2);
}

Test(intel_pt, times_hold_after_the_tsc_outgrows_its_packet)
{
    vt_make_intel_pt("");

    double seconds = vt_double(vt_summary("-i trace"), "seconds");

    assert_reads_back("--uptime-bits 3");
    cr_assert_gt(seconds, 0);
    cr_assert_eq(vt_double(vt_summary("-i trace"), "seconds"), seconds);
}

Test(intel_pt, every_loss_is_a_gap)
{
    static const char *const losses[][2] = {{"--lose truncated", "the trace buffer was full"},
                                            {"--lose unsaved", "perf did not save"},
                                            {"--lose partial", "the kernel paused tracing"},
                                            {"--lose sideband", "dropped 7 records"}};

    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
        vt_make_intel_pt(losses[i][0]);
        vt_assert_gap("-i trace", losses[i][1]);

        json_object *summary = vt_summary("-i trace");

        cr_assert_eq(vt_int(summary, "gaps"), 1, "%s", losses[i][0]);
        cr_assert_leq(vt_int(summary, "instructions"), vt_count_ran());
        cr_assert_gt(vt_int(summary, "instructions"), vt_count_ran() / 2);
    }
}

Test(intel_pt, a_cut_file_reads_up_to_the_cut)
{
    vt_make_intel_pt("");
    vt_run_ok("truncate -s $(($(stat -c %%s trace) / 2)) trace");

    json_object *report = vt_report("summary -i trace");

    cr_assert_not(json_object_get_boolean(vt_field(report, "exact")));
    cr_assert_gt(vt_int(vt_item(report, "rows", 0), "instructions"), vt_count_ran() / 10);
}

Test(intel_pt, damaged_files_end_in_a_report_or_a_message)
{
    static const char *const forms[] = {"", "--form pipe --ring samples", "--form zstd"};
    GRand *random = g_rand_new_with_seed(1);
    char *bytes;
    size_t size;

    for (size_t form = 0; form < G_N_ELEMENTS(forms); form++) {
        vt_make_intel_pt(forms[form]);
        for (unsigned round = 0; round < 30; round++) {
            cr_assert(g_file_get_contents("trace", &bytes, &size, NULL));
            for (unsigned i = 0; i < 4; i++)
                bytes[g_rand_int_range(random, 8, 1200)] = (char)g_rand_int(random);
            cr_assert(g_file_set_contents("damaged", bytes, (gssize)size, NULL));
            cr_assert_leq(vt_run("timeout 20 vtrace report -i damaged").status, 1);
        }
    }
}

Test(intel_pt, images_come_from_symfs_the_cache_or_debuginfod)
{
    vt_make_intel_pt("--path /opt/../../gone/program");
    vt_assert_gap("-i trace", "program");

    char *id = g_strstrip(vt_run_ok("readelf -n program | sed -n 's/.*Build ID://p'").out);

    vt_run_ok("mkdir -p root/gone flat; cp program root/gone; cp program flat");
    vt_assert_lists_ran("-i trace --symfs root");
    vt_assert_lists_ran("-i trace --symfs flat");

    vt_run_ok("perf buildid-cache --add program");
    vt_assert_lists_ran("-i trace");

    vt_run_ok("rm -r .debug; install -D program server/buildid/%s/executable", id);
    g_setenv("DEBUGINFOD_URLS", g_strconcat("file://", g_get_current_dir(), "/server", NULL), TRUE);
    vt_assert_lists_ran("-i trace");
}

Test(intel_pt, the_kernel_s_code_comes_only_from_a_saved_kcore)
{
    assert_reads_back("--kcore");
    vt_run_ok("rm -r trace/kcore_dir");
    vt_assert_gap("-i trace", "[kernel.kallsyms] is missing");
}

Test(intel_pt, another_build_is_refused)
{
    vt_make_intel_pt("");
    vt_run_ok("mv program original; cp '" VT_PROGRAM("exact/family") "' program");
    vt_assert_contains(vt_run_ok("vtrace report -i trace").err, "its build ID is");
    cr_assert_eq(vt_int(vt_summary("-i trace"), "instructions"), 0);

    vt_run_ok("mv original program");
    assert_reads_back("--inode $(stat -c %i program)");
    vt_make_intel_pt("--inode 1");
    vt_assert_contains(vt_run_ok("vtrace report -i trace").err, "its inode differs");
    vt_assert_lists_ran("-i trace --symfs /");
}

Test(intel_pt, only_elf_files_are_taken_from_a_recording_s_paths)
{
    vt_run_ok("mkfifo pipe; head -c 1000000 /dev/urandom >secret");
    vt_make_intel_pt("--path \"$PWD/pipe\"");
    vt_run_ok("timeout 20 vtrace import -i trace -o out");
    vt_make_intel_pt("--path \"$PWD/secret\" --inode $(stat -c %i secret)");
    vt_run_ok("vtrace import -i trace -o out && test $(stat -c %%s out) -lt 100000");
    vt_assert_gap("-i out", "secret");
}

Test(intel_pt, lldb_bundles)
{
    assert_reads_back("--form bundle");
    cr_assert_eq(vt_int(vt_row(vt_report("threads -i trace"), "tid", "100"), "instructions"),
                 vt_count_ran());
    assert_reads_back("--form bundle --per-thread");
    vt_run_ok("sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' trace/trace.json");
    vt_assert_lists_ran("-i trace/trace.json");

    vt_run_ok("cd trace; sed 's/\"tid\": 100/\"tid\": -1/' trace.json >tid.json; "
              "head -n 5 trace.json >cut.json; sed s/trace.pt/none.pt/ trace.json >none.json");
    vt_assert_refuses("report -i trace/tid.json", 1, "\"tid\" must be a whole number");
    vt_assert_refuses("report -i trace/cut.json", 1, "is not valid JSON at line 6");
    vt_assert_refuses("report -i trace/none.json", 1, "cannot open trace/none.pt");
}

Test(intel_pt, plain_packets_make_a_recording_that_stands_alone)
{
    vt_make_packets();
    vt_run_ok("vtrace " IMPORT "--elf program -o elf; "
              "vtrace " IMPORT "--elf program:0x400000 --tsc-mhz 500 -o based; "
              "tail -c +4097 program >code; vtrace " IMPORT "--raw code:0x401000 -o raw; "
              "rm program code");
    vt_assert_lists_ran("-i elf");
    vt_assert_lists_ran("-i based");
    vt_assert_lists_ran("-i raw");
    cr_assert_float_eq(vt_double(vt_summary("-i based"), "seconds") / vt_count_ran(), 2e-9, 2e-10);
    cr_assert_str_eq(vt_run_ok("stat -c %%a elf").out, "600\n");
}

Test(intel_pt, import_names_each_mistake_and_keeps_the_old_output)
{
    vt_make_packets();
    vt_run_ok("echo kept >out");
    vt_assert_refuses("import --pt packets --elf program -o out", 2, "needs --cpu");
    vt_assert_refuses("import --pt packets --cpu 6/85 --elf program -o out", 2, "such as 6/85/4");
    vt_assert_refuses(IMPORT "-o out", 2, "needs the traced code");
    vt_assert_refuses(IMPORT "--raw ran -o out", 2, "needs an address");
    vt_assert_refuses(IMPORT "--elf program:400000 -o out", 2, "such as 0x400000");
    vt_assert_refuses(IMPORT "--elf ran -o out", 1, "ran is not an x86-64 ELF file");
    vt_assert_refuses("import --pt ran --cpu 6/85/4 --elf program -o out", 1, "with a sync point");
    vt_assert_refuses("import -i packets -o out", 1, "use --pt");
    cr_assert_str_eq(vt_run_ok("cat out*").out, "kept\n");
    vt_run_ok("vtrace " IMPORT "--elf program -o out");
    cr_assert_str_eq(vt_run_ok("cat out.old").out, "kept\n");
}

Test(intel_pt, a_perf_data_without_trace_says_how_to_get_one)
{
    if (vt_run("perf record -q -e cpu-clock:u -z -o samples -- true").status)
        cr_skip("perf cannot record here");
    vt_assert_refuses("report -i samples", 1, "holds no control-flow trace");
}
