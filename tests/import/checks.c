#include "tests/import/checks.h"

void vt_enter_isolated(void)
{
    vt_enter_scratch();
    g_unsetenv("DEBUGINFOD_URLS");
    g_unsetenv("PERF_BUILDID_DIR");
    g_setenv("HOME", g_get_current_dir(), TRUE);
}

void vt_make_coresight(const char *options)
{
    vt_run_ok("rm -rf trace; " VT_TOOL("coresight.py") " -o trace --list ran %s '" VT_WORDS "'",
              options);
}

void vt_make_packets(void)
{
    vt_run_ok("cp '" VT_PROGRAM("exact/shapes-static") "' program");
    vt_run(
        "env -i '" VT_PROGRAM("exact/step") "' --raw packets --list steps --psb 256 -- ./program");
    vt_run_ok("cut -d ' ' -f 1 steps >ran");
}

void vt_make_intel_pt(const char *options)
{
    if (!g_file_test("packets", G_FILE_TEST_EXISTS))
        vt_make_packets();
    vt_run_ok("rm -rf trace; " VT_TOOL("intel_pt.py") " -o trace %s packets program", options);
}

int64_t vt_count_ran(void)
{
    return g_ascii_strtoll(vt_run_ok("wc -l <ran").out, NULL, 10);
}

json_object *vt_summary(const char *arguments)
{
    return vt_item(vt_report("summary %s", arguments), "rows", 0);
}

void vt_assert_lists_ran(const char *arguments)
{
    struct vt_run run = vt_run("vtrace script insns %s | awk '$1 ~ /^(0x)?[0-9a-f]+$/ { "
                               "sub(/^(0x)?0*/, \"\", $1); print $1 }' | diff ran - | head",
                               arguments);

    cr_assert(!run.status && !*run.out, "%s lists other instructions:\n%s%s", arguments, run.out,
              run.err);
    cr_assert_eq(vt_int(vt_summary(arguments), "gaps"), 0, "%s has gaps", arguments);
}

void vt_assert_gap(const char *arguments, const char *cause)
{
    json_object *report = vt_report("gaps %s", arguments);
    const char *rows = json_object_to_json_string_ext(report, JSON_C_TO_STRING_NOSLASHESCAPE);

    cr_assert(strstr(rows, cause), "no gap says \"%s\" in:\n%.2000s", cause, rows);
    cr_assert_not(json_object_get_boolean(vt_field(report, "exact")));
}

void vt_assert_refuses(const char *arguments, int status, const char *message)
{
    struct vt_run run = vt_run("timeout 20 vtrace %s", arguments);

    cr_assert_eq(run.status, status, "%s gave status %d: %s", arguments, run.status, run.err);
    vt_assert_contains(run.err, message);
}
