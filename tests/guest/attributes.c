/* What vtrace passes to perf_event_open, against what `perf record` does in the same guest. */
#include "tests/guest/results.h"

TestSuite(attributes, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 60);

#define TRACE_EVENT "grep -v 'type=0x1,' opened | grep 'inherit=1.*enable_on_exec=1'"
#define SIDEBAND_EVENT "grep 'type=0x1,.*inherit=1.*mmap2=1' opened"

/* The fields of the last event that @filter finds, one to a line, less those in @except. */
static char *fields(const char *name, const char *filter, const char *except)
{
    vt_guest_case_ok("%s", name);
    return vt_run_ok("%s | tail -n 1 | sed 's/.*{//; s/}.*//; s/, /\\n/g' | grep -vE '^(%s)='",
                     filter, except)
        .out;
}

/* vtrace never reads a counter. Its watermark is a quarter of the ring too, but of a larger one. */
#define ALWAYS_DIFFERENT "read_format|aux_watermark"

Test(attributes, intel_pt_event_is_perfs)
{
    char *ours = fields("pt-attr", TRACE_EVENT, ALWAYS_DIFFERENT);

    cr_assert_str_eq(ours, fields("pt-attr-perf", TRACE_EVENT, ALWAYS_DIFFERENT));
    vt_assert_contains(ours, "config=0x300a601\n");
}

/* perf also asks for the kernel's and BPF's symbols, and exclude_guest means nothing to a dummy. */
Test(attributes, sideband_event_is_perfs)
{
    const char *except = ALWAYS_DIFFERENT "|ksymbol|bpf_event|exclude_guest";

    cr_assert_str_eq(fields("pt-attr", SIDEBAND_EVENT, except),
                     fields("pt-attr-perf", SIDEBAND_EVENT, except));
}

/*
 * Only an Arm build of perf knows cs_etm, so this guest's cannot be asked. That one sets up the
 * event as it does Intel PT's, with the contextid and timestamp terms.
 */
Test(attributes, coresight_event_is_perfs_but_for_the_unit)
{
    const char *except = ALWAYS_DIFFERENT "|type|config";

    cr_assert_str_eq(fields("trbe-attr", TRACE_EVENT, except),
                     fields("pt-attr-perf", TRACE_EVENT, except));
    vt_assert_contains(fields("trbe-attr", TRACE_EVENT, "type"), "config=0x10004000\n");
}
