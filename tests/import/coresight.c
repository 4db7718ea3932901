/* A program's execution log from qemu-user, encoded as ETMv4 by test code, decodes back to it. */
#include "tests/import/checks.h"

TestSuite(coresight, .init = vt_enter_isolated, .fini = vt_leave_scratch, .timeout = 120);

static void assert_decodes_back(const char *options)
{
    vt_make_coresight(options);
    vt_assert_lists_ran("-i trace");
    vt_assert_lists_ran("-i trace --decoder reference");
}

Test(coresight, opencsd_accepts_the_test_encoder)
{
    static const char *const options[] = {"", "--return-stack", "--speculate --ete"};

    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        vt_make_coresight(g_strconcat("--form snapshot --stretch 7001 ", options[i], NULL));
        vt_run_ok("trc_pkt_lister -ss_dir trace -decode -logstdout | " VT_TOOL(
            "listing.py") " | cmp - ran");
    }
}

Test(coresight, framed_trace_decodes_to_the_log)
{
    assert_decodes_back("");
}

Test(coresight, raw_ete_decodes_to_the_log)
{
    assert_decodes_back("--ete --stretch 9001");
}

Test(coresight, return_stack)
{
    assert_decodes_back("--return-stack --stretch 9001");
}

Test(coresight, speculation)
{
    assert_decodes_back("--speculate --stretch 9001");
}

Test(coresight, pieces_cut_within_a_run_join_up)
{
    assert_decodes_back("--record-bytes 496");
    assert_decodes_back("--record-bytes 496 --return-stack");
}

Test(coresight, forms_of_perf_data)
{
    assert_decodes_back("--form pipe --per-thread --stretch 30011");
    assert_decodes_back("--form zstd --header-version 0 --stretch 30011");
}

Test(coresight, snapshot_folders)
{
    assert_decodes_back("--form snapshot");
    assert_decodes_back("--form snapshot --ete");
    vt_run_ok("sed -i '/source_buffers/,+1d' trace/trace.ini");
    vt_assert_lists_ran("-i trace/snapshot.ini");
}

static void assert_two_whole_processes(const char *options)
{
    vt_make_coresight(options);
    vt_assert_lists_ran("-i trace --thread 100");
    vt_assert_lists_ran("-i trace --thread 101");

    json_object *functions = vt_report("functions -i trace");

    cr_assert_eq(vt_int(vt_row(functions, "function", "classify"), "calls"), 2 * 100);
    cr_assert_eq(vt_int(vt_row(functions, "function", "main"), "calls"), 2);
    cr_assert_str_eq(vt_string(vt_row(vt_report("threads -i trace"), "tid", "101"), "name"),
                     "words");
}

Test(coresight, a_forked_child_and_its_parent_move_between_cpus)
{
    assert_two_whole_processes("--processes 2 --stretch 997");
}

Test(coresight, cpus_share_a_sink_under_ids_from_the_kernel)
{
    assert_two_whole_processes("--processes 2 --stretch 4999 --shared-sink --header-version 2");
}

Test(coresight, stacks_survive_interrupts_and_longjmp)
{
    vt_make_coresight("--stretch 101");

    json_object *functions = vt_report("functions -i trace");
    json_object *fibonacci = vt_row(functions, "function", "fibonacci");

    cr_assert_eq(vt_int(fibonacci, "calls"), 177);
    cr_assert_eq(vt_int(fibonacci, "total"), vt_int(fibonacci, "self"));
    cr_assert_lt(vt_int(vt_row(functions, "function", "give_up"), "total"), 200);
}

Test(coresight, traced_handlers_return_to_the_stack_that_they_interrupted)
{
    assert_decodes_back("--kernel --stretch 101");

    json_object *functions = vt_report("functions -i trace");
    json_object *handler = vt_row(functions, "function", "handler");

    cr_assert_gt(vt_int(handler, "self"), vt_count_ran() / 102);
    cr_assert_eq(vt_int(handler, "total"), vt_int(handler, "self"));
    cr_assert_eq(vt_int(vt_row(functions, "function", "fibonacci"), "calls"), 177);
    cr_assert_lt(vt_int(vt_row(functions, "function", "give_up"), "total"), 200);
}

Test(coresight, timestamps_give_times)
{
    vt_make_coresight("--timestamps --header-version 2 --stretch 1000");
    vt_assert_lists_ran("-i trace");
    vt_assert_lists_ran("-i trace --decoder reference");
    cr_assert_float_eq(vt_double(vt_summary("-i trace"), "seconds"), 2e-9 * vt_count_ran(), 1e-7);

    json_object *main = vt_row(vt_report("functions -i trace"), "function", "main");

    cr_assert_float_eq(vt_double(main, "total_ns") / vt_double(main, "total"), 2, 0.1);
}

Test(coresight, every_view_works)
{
    static const char *const views[] = {"tree",
                                        "paths",
                                        "lines",
                                        "loops",
                                        "branches",
                                        "annotate --function classify",
                                        "calls --function classify"};

    vt_make_coresight("");
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
        cr_assert_gt(vt_length(vt_report("%s -i trace", views[i]), "rows"), 5, "%s", views[i]);
    vt_assert_contains(vt_run_ok("vtrace report annotate --function classify -i trace").out,
                       "ldrb");
}

Test(coresight, an_overflow_is_a_gap_and_decoding_resumes)
{
    vt_make_coresight("--stretch 5000 --overflow 3");
    vt_assert_gap("-i trace", "overflowed");
    vt_assert_gap("-i trace --decoder reference", "overflowed");
    vt_run_ok("vtrace script insns -i trace | cut -d ' ' -f 1 | cmp - <(sed 15001,20000d ran)");
}

Test(coresight, a_wrong_image_is_named)
{
    vt_make_coresight("--form snapshot");
    vt_run_ok("sed -i s/offset=0x200/offset=0x1f8/ trace/cpu.ini");
    vt_assert_gap("-i trace", "code.bin does not match the trace");
    vt_assert_gap("-i trace --decoder reference", "code.bin does not match the trace");
}

Test(coresight, damaged_trace_ends_in_a_report)
{
    GRand *random = g_rand_new_with_seed(1);
    char *bytes;
    size_t size;

    vt_make_coresight("--form snapshot --ete --speculate --return-stack");
    cr_assert(g_file_get_contents("trace/trace.bin", &bytes, &size, NULL));
    for (unsigned round = 0; round < 10; round++) {
        for (unsigned i = 0; i < 20; i++)
            bytes[g_rand_int_range(random, 64, (int)size)] = (char)g_rand_int(random);
        cr_assert(g_file_set_contents("trace/trace.bin", bytes, (gssize)size, NULL));
        cr_assert_gt(vt_int(vt_summary("-i trace"), "gaps"), 0);
        cr_assert_gt(vt_int(vt_summary("-i trace --decoder reference"), "gaps"), 0);
    }
}

Test(coresight, snapshots_as_people_save_them)
{
    vt_make_coresight("--form snapshot");
    vt_run_ok("sed -i -e '1i ; made by hand' -e 's/=/ = /; s/$/\\r/' trace/*.ini && "
              "sed -i '1s/^/\\xef\\xbb\\xbf/' trace/*.ini");
    vt_assert_lists_ran("-i trace");
}

Test(coresight, faults_in_a_snapshot_are_named)
{
    vt_make_coresight("--form snapshot");
    vt_run_ok("for name in a b c d; do cp -r trace $name; done; mv a/code.bin secret; "
              "ln -s ../secret a/code.bin; sed -i 's|code.bin|../secret|' b/cpu.ini; "
              "sed -i 's/address=0x/address=zz/' c/cpu.ini; sed -i s/ETM4/PTM1.1/ d/etm.ini");
    vt_assert_refuses("report -i a", 1, "a/code.bin leads outside the snapshot's folder");
    vt_assert_refuses("report -i b", 1, "leads outside the snapshot's folder");
    vt_assert_refuses("report -i c", 1, "address under [dump.text] must be a number");
    vt_assert_refuses("report -i d", 1, "it is PTM1.1, and vtrace reads only ETMv4 and ETE");
    vt_run_ok("rm trace/code.bin");
    vt_assert_contains(vt_run_ok("vtrace report -i trace").err, "code.bin");
    cr_assert_gt(vt_int(vt_summary("-i trace"), "gaps"), 0);
}
