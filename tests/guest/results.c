#include "tests/guest/results.h"

#include <criterion/hooks.h>
#include <unistd.h>

#include "tests/guest/known.h"

#define RESULTS VT_PROGRAM("guest/results")

/* After `tests/guest/boot BUILD_DIR GLOB`, VTRACE_TEST_BOOTED=1 checks what that left. */
ReportHook(PRE_ALL)(G_GNUC_UNUSED struct criterion_test_set *tests)
{
    const char *argv[] = {VT_SOURCE_DIR "/tests/guest/boot", VT_BUILD_DIR, NULL};

    if (!g_getenv("VTRACE_TEST_BOOTED"))
        g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL);
}

struct vt_run vt_guest_case(const char *name)
{
    struct vt_run run = {0};
    char *status = NULL;

    if (chdir(RESULTS) || chdir(name) || !g_file_get_contents("status", &status, NULL, NULL))
        cr_assert_fail("the guest did not finish %s:\n%s", name,
                       vt_run("tail -n 40 '" RESULTS "/console'").out);
    run.status = strtol(status, NULL, 10);
    g_file_get_contents("out", &run.out, NULL, NULL);
    g_file_get_contents("err", &run.err, NULL, NULL);
    return run;
}

struct vt_run vt_guest_case_ok(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *name = g_strdup_vprintf(format, args);
    va_end(args);

    struct vt_run run = vt_guest_case(name);

    cr_assert_eq(run.status, 0, "%s exited with %d:\n%s", name, run.status, run.err);
    return run;
}

int64_t vt_guest_calls(json_object *report, const char *function)
{
    for (size_t i = 0; i < vt_length(report, "rows"); i++)
        if (!strcmp(vt_string(vt_item(report, "rows", i), "function"), function))
            return vt_int(vt_item(report, "rows", i), "calls");
    return 0;
}

static void assert_calls(json_object *report, const char *function, int64_t calls, int cost)
{
    cr_assert_eq(vt_guest_calls(report, function), calls, "%s: expected %ld calls of %s in %s",
                 g_get_current_dir(), calls, function, json_object_to_json_string(report));
    if (calls)
        cr_assert_eq(vt_int(vt_row(report, "function", function), "self"), calls * cost);
}

void vt_assert_known_profile(json_object *report, int64_t walks, int64_t hops)
{
    assert_calls(report, "walk", walks, KNOWN_COST(KNOWN_WALK_TRIPS));
    assert_calls(report, "hop", hops, KNOWN_COST(KNOWN_HOP_TRIPS));
}
