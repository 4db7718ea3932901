/*
 * Recordings that others made, with the counts that libipt 2.0.5 or OpenCSD 1.3.3 gives for them.
 * docs/importing.md says where they come from, and how VTRACE_TEST_TRACES holds them.
 */
#include "decoder/import/open.h"
#include "tests/import/checks.h"

#include <intel-pt.h>

TestSuite(public, .init = vt_enter_isolated, .fini = vt_leave_scratch, .timeout = 300);

/* Makes the folder of traces visible as ./t, or skips the test. */
static void need(const char *path)
{
    const char *folder = g_getenv("VTRACE_TEST_TRACES");

    if (!folder)
        cr_skip("VTRACE_TEST_TRACES is not set");
    vt_run_ok("ln -sfn \"$VTRACE_TEST_TRACES\" t");
    if (vt_run("test -e t/%s", path).status)
        cr_skip("%s is not in VTRACE_TEST_TRACES", path);
}

static void assert_counts(const char *arguments, int64_t instructions)
{
    static const char *const decoders[] = {"fast", "reference"};

    for (size_t i = 0; i < G_N_ELEMENTS(decoders); i++) {
        json_object *summary =
            vt_summary(g_strdup_printf("%s --decoder %s", arguments, decoders[i]));

        cr_assert_eq(vt_int(summary, "instructions"), instructions, "%s: %s", decoders[i],
                     json_object_to_json_string(summary));
    }
}

Test(public, lldb_loop)
{
    need("lldb/intelpt-trace");
    assert_counts("-i t/lldb/intelpt-trace/trace.json", 21);
    cr_assert_eq(vt_int(vt_summary("-i t/lldb/intelpt-trace/trace.json"), "gaps"), 0);
}

Test(public, lldb_multi_file)
{
    const char *input = "-i t/lldb/intelpt-trace-multi-file/multi-file-no-ld.json";

    need("lldb/intelpt-trace-multi-file");
    vt_assert_gap(input, "0x7ffff7df1950");
    /* libipt resumes at the next sync point. The fast decoder resumes sooner, and lists no less. */
    vt_run_ok("vtrace script insns %s >fast; vtrace script insns %s --decoder reference >libipt; "
              "test -z \"$(diff libipt fast | grep '^<')\"",
              input, input);
    cr_assert_eq(
        vt_int(vt_summary(g_strconcat(input, " --decoder reference", NULL)), "instructions"), 45);
}

Test(public, lldb_multi_core)
{
    const char *input = "-i t/lldb/intelpt-multi-core-trace/trace.json";

    need("lldb/intelpt-multi-core-trace");

    json_object *fast = vt_report("threads %s", input);
    json_object *reference = vt_report("threads %s --decoder reference", input);

    cr_assert_eq(vt_int(vt_row(fast, "tid", "3497497"), "instructions"), 61825);
    cr_assert_eq(vt_int(vt_row(fast, "tid", "3497496"), "instructions"), 50003);
    cr_assert_eq(vt_int(vt_row(reference, "tid", "3497497"), "instructions"), 61825);
    cr_assert_eq(vt_int(vt_row(reference, "tid", "3497496"), "instructions"), 19521);
}

Test(public, dynamorio_hello)
{
    need("dynamorio-hello");
    vt_run_ok("vtrace import --pt t/dynamorio-hello/pt.bin --cpu 6/85/4 "
              "--elf t/dynamorio-hello/hello -o out");
    assert_counts("-i out", 8);
}

struct packet_counts {
    unsigned tnt, tip;
};

static void count_packets(uint8_t *trace, size_t size, struct packet_counts *counts)
{
    struct pt_config config = {.size = sizeof(config), .begin = trace, .end = trace + size};
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    struct pt_packet packet;

    cr_assert_geq(pt_pkt_sync_set(decoder, 0), 0);
    while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0) {
        counts->tnt += packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64;
        counts->tip += packet.type == ppt_tip;
    }
    pt_pkt_free_decoder(decoder);
}

Test(public, quipper)
{
    struct packet_counts counts = {0};
    size_t count;

    need("quipper-pt.perf.data");
    need("quipper-pt-piped.perf.data");

    struct vt_reader *reader =
        vt_import_open("t/quipper-pt.perf.data", &(struct vt_import_options){0}, NULL);

    cr_assert(reader);

    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    for (size_t i = 0; i < count; i++) {
        g_autofree uint8_t *bytes = g_malloc(chunks[i].header.size);

        cr_assert(vt_reader_load(reader, &chunks[i], bytes, NULL));
        if (chunks[i].header.kind == VT_CHUNK_TRACE)
            count_packets(bytes, chunks[i].header.size, &counts);
    }
    cr_assert_eq(counts.tnt, 69516);
    cr_assert_eq(counts.tip, 12039);

    static const char *const images[] = {"kernel", "ld-2.23.so", "libc-2.23.so", "coreutils"};

    for (size_t i = 0; i < G_N_ELEMENTS(images); i++) {
        vt_assert_gap("-i t/quipper-pt.perf.data", images[i]);
        vt_assert_gap("-i t/quipper-pt-piped.perf.data", images[i]);
    }
}

/* simpleperf's own result is in lines "START-LAST:COUNT", of file offsets. */
Test(public, simpleperf)
{
    need("simpleperf/etm_test_loop");
    assert_counts("-i t/simpleperf/perf.data --symfs t/simpleperf", 944);
    assert_counts("-i t/simpleperf/perf_with_unformatted_trace.data --symfs t/simpleperf", 944);
    cr_assert_eq(vt_int(vt_summary("-i t/simpleperf/perf.data --symfs t/simpleperf"), "gaps"), 0);
    vt_run_ok("grep -E '^[0-9a-f]+-[0-9a-f]+:' t/simpleperf/perf_inject.data | "
              "while IFS=-: read -r start last count; do for _ in $(seq $count); do "
              "printf '%%x\\n' $(seq $((0x$start)) 4 $((0x$last))); done; done | sort >expected");
    vt_run_ok("vtrace script insns -i t/simpleperf/perf.data --symfs t/simpleperf | "
              "grep -oP '^ *(0x)?582b2b\\K[0-9a-f]{4}' | sort | cmp - expected");
}

Test(public, juno_cc1)
{
    const char *input = "-i t/coresight/bugfix-exact-match";

    need("coresight/bugfix-exact-match");
    assert_counts(input, 7581461);
    cr_assert_eq(vt_int(vt_summary(input), "gaps"), 0);

    const char *count = VT_TOOL("returns.py") " t/coresight/bugfix-exact-match/cpu_1.ini";

    cr_assert_str_eq(vt_run_ok("vtrace script insns %s | %s", input, count).out,
                     "107735 returns, 0 astray\n");
}

Test(public, juno_r1_has_the_wrong_kernel)
{
    need("coresight/juno_r1_1");
    vt_assert_gap("-i t/coresight/juno_r1_1", "kernel_dump.bin does not match the trace");
}

/* Whether the snapshot's listing applies: it is of an ETE, and the installed OpenCSD agrees. */
static bool list_snapshot(const char *name)
{
    return !vt_run("cd t/coresight; grep -q type=ETE %s/*.ini && "
                   "grep -v 'ISA=[AT]32' %s.ppl | " VT_TOOL(
                       "listing.py") " >~/expected && "
                                     "test -s ~/expected && trc_pkt_lister -ss_dir %s -decode "
                                     "-logstdout | "
                                     "grep -v 'ISA=[AT]32' | " VT_TOOL(
                                         "listing.py") " | cmp - ~/expected",
                   name, name, name)
                .status;
}

/* A listing is of one trace unit, and a snapshot may have several, each of which is a thread. */
static bool has_listed_thread(const char *name, const char *decoder)
{
    json_object *threads = vt_report("threads -i t/coresight/%s", name);

    for (size_t i = 0; i < vt_length(threads, "rows"); i++)
        if (!vt_run("vtrace script insns -i t/coresight/%s --decoder %s --thread %s | "
                    "grep -oE '^[0-9a-f]+ ' | tr -d ' ' | cmp - expected",
                    name, decoder, vt_string(vt_item(threads, "rows", i), "tid"))
                 .status)
            return true;
    return false;
}

Test(public, ete_snapshots_match_their_listings)
{
    unsigned compared = 0;

    need("coresight/001-ack_test.ppl");

    GDir *folder = g_dir_open("t/coresight", 0, NULL);

    for (const char *name; (name = g_dir_read_name(folder));) {
        /* "infrastructure" is juno_r1_1's trace and wrong kernel again, described as an ETE's. */
        if (strstr(name, ".ppl") || !strcmp(name, "infrastructure") || !list_snapshot(name))
            continue;
        cr_expect(has_listed_thread(name, "fast"), "%s differs", name);
        cr_expect(has_listed_thread(name, "reference"), "%s differs with OpenCSD alone", name);
        compared++;
    }
    cr_log_info("%u snapshots compared", compared);
    cr_assert_geq(compared, 20);
}
