/* Stamps, spare samples and quick samples: what the soft source does by how frequent hits are. */
#include "tests/support/rows.h"

#define SPIKES VT_PROGRAM("values/spikes")

TestSuite(stamps, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static void assert_keeps_only_the_slowest(const char *spec)
{
    vt_run_ok("vtrace record --source soft -V %s --value-period 1000000 --keep-slowest 5 -- " SPIKES
              " 21003 3000",
              spec);

    json_object *calls = vt_report("calls --function work --top 3");
    const char *text = json_object_to_json_string(calls);

    vt_assert_contains(text, "\"7000\"");
    vt_assert_contains(text, "\"14001\"");
    vt_assert_contains(text, "\"21002\"");
    /* Default values take some thousands, and every spare would be 21,003 more. */
    cr_assert_lt(vt_int(vt_item(vt_report("summary"), "rows", 0), "value_samples"), 10000);
}

Test(stamps, an_argument_is_kept_for_the_costliest_calls_alone)
{
    assert_keeps_only_the_slowest("work:id");
}

Test(stamps, so_is_a_value_at_a_line)
{
    const char *source = VT_SOURCE_DIR "/tests/values/programs/spikes.c";
    long line = strtol(vt_run_ok("grep -n 'the line' %s", source).out, NULL, 10);

    assert_keeps_only_the_slowest(g_strdup_printf("spikes.c:%ld:id", line));
}

Test(stamps, every_hit_of_a_hot_site_has_its_own_value)
{
    vt_run_ok("vtrace record --source soft --strict -V work:id --value-period 1 -- " SPIKES
              " 300000 0");

    json_object *values = vt_row(vt_report("values --function work"), "name", "id");
    const char *slowest = vt_run_ok("vtrace report calls --function work --top 50 --json").out;

    cr_assert_eq(vt_int(values, "samples"), 300000);
    cr_assert_str_eq(vt_string(values, "min"), "0");
    cr_assert_str_eq(vt_string(values, "max"), "299999");
    for (int id = 7000; id < 300000; id += 7001)
        vt_assert_contains(slowest, g_strdup_printf("\"%d\"", id));
}
