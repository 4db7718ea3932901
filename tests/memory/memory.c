/* `record --memory`, and the analyses that rest on it, against naive models and cachegrind. */
#include <inttypes.h>
#include <math.h>

#include "tests/support/rows.h"

#define PROGRAM(name) VT_PROGRAM("memory/" name)
#define FULL "vtrace record --strict --memory=full -- "
#define N 1000

TestSuite(memory, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 180);

static bool is_of(json_object *row, const char *function, const char *kind)
{
    return !strcmp(vt_string(row, "function"), function) && !strcmp(vt_string(row, "kind"), kind);
}

static int64_t wasted(json_object *report, const char *function, const char *kind, bool approximate)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < vt_length(report, "rows"); i++) {
        json_object *row = vt_item(report, "rows", i);

        if (is_of(row, function, kind) &&
            json_object_get_boolean(vt_field(row, "approximate")) == approximate)
            bytes += vt_int(row, "bytes");
    }
    return bytes;
}

static json_object *finding(json_object *report, const char *function, const char *kind)
{
    for (size_t i = 0; i < vt_length(report, "rows"); i++)
        if (is_of(vt_item(report, "rows", i), function, kind))
            return vt_item(report, "rows", i);
    cr_assert_fail("no %s in %s", kind, function);
    return NULL;
}

static void assert_twins_are_clean(json_object *report)
{
    static const char *const twins[] = {"dead_twin", "only_written", "multiply_twin", "produce"};

    for (size_t i = 0; i < vt_length(report, "rows"); i++) {
        json_object *row = vt_item(report, "rows", i);
        bool is_data =
            json_object_object_get(row, "object") && strcmp(vt_string(row, "object"), "stack");

        for (size_t j = 0; j < G_N_ELEMENTS(twins); j++)
            cr_assert(strcmp(vt_string(row, "function"), twins[j]) ||
                          !(is_data || is_of(row, "multiply_twin", "trivial-op")),
                      "%s", json_object_to_json_string(row));
    }
    cr_assert_eq(wasted(report, "far_apart", "dead-store", false), 0);
}

Test(memory, planted_waste_has_the_models_counts_and_twins_have_none)
{
    static const char *const kinds[] = {"dead-store", "silent-store", "redundant-load",
                                        "redundant-zero"};
    static const char *const functions[] = {"dead", "dead_twin", "silent", "zeros"};

    vt_run_ok(FULL PROGRAM("planted") " 3");

    json_object *report = vt_report("waste");
    const char *model = vt_run_ok(PROGRAM("model") " waste vtrace.data").out;

    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        GString *line = g_string_new("\n");

        g_string_append(line, functions[i]);
        for (size_t j = 0; j < G_N_ELEMENTS(kinds); j++)
            g_string_append_printf(line, " %" PRId64,
                                   wasted(report, functions[i], kinds[j], false));
        vt_assert_contains(model, g_string_append(line, "\n")->str);
    }
    cr_assert_eq(wasted(report, "dead", "dead-store", false), 3 * N * 8);
    cr_assert_eq(wasted(report, "silent", "silent-store", false), 3 * N * 8);
    cr_assert_eq(wasted(report, "silent", "redundant-load", false), 3 * N * 8);
    cr_assert_eq(wasted(report, "zeros", "redundant-zero", false), 3 * N * 6);
    cr_assert_eq(wasted(report, "multiply", "trivial-op", false), 3 * N * 8);
    cr_assert_eq(wasted(report, "nearly_silent", "silent-store", true), 3 * N * 8);
    cr_assert(json_object_get_boolean(vt_field(report, "exact")));
    assert_twins_are_clean(report);
}

Test(memory, a_finding_names_its_partner_object_stack_path_and_values)
{
    vt_run_ok(FULL PROGRAM("planted") " 1");

    json_object *report = vt_report("waste"), *dead = finding(report, "dead", "dead-store");
    json_object *zeros = finding(report, "zeros", "redundant-zero");
    int64_t line = vt_int(dead, "line");

    vt_run_ok("sed -n %" PRId64 "p " VT_SOURCE_DIR "/tests/memory/programs/planted.c | grep '+ 2;'",
              line);
    cr_assert_str_eq(vt_string(dead, "partner"),
                     g_strdup_printf("dead at planted.c:%" PRId64, line + 1));
    vt_assert_contains(vt_string(dead, "object"), "heap from main at planted.c:");
    vt_assert_contains(json_object_to_json_string(vt_field(dead, "stack")), "\"main\", \"dead\" ]");
    vt_assert_contains(vt_string(dead, "path"), "↺");
    cr_assert_eq(vt_double(dead, "fraction"), 1);
    cr_assert_str_eq(vt_string(zeros, "object"), "other");
    cr_assert_str_eq(vt_string(zeros, "zero_map"), "00 00 00 00 00 00 xx xx");
    cr_assert_str_eq(vt_string(vt_item(zeros, "values", 0), "value"), "257");
    cr_assert_str_eq(
        vt_string(vt_item(vt_row(vt_report("values --function zeros"), "max", "257"), "top", 0),
                  "value"),
        "257");
    cr_assert_eq(wasted(vt_report("waste --under dead"), "dead", "dead-store", false), N * 8);
    vt_run_ok("vtrace report --html page.html && grep -q 'overwritten by dead at' page.html && "
              "grep -q '\"view\":\"memory\"' page.html");
}

Test(memory, windows_estimate_the_counts_and_their_edges_add_no_finding)
{
    vt_run_ok("vtrace record --strict --memory -- " PROGRAM("planted") " 6000 threads");

    json_object *report = vt_report("waste");

    cr_assert_not(json_object_get_boolean(vt_field(report, "exact")));
    cr_assert_float_eq(wasted(report, "dead", "dead-store", false) / (6000.0 * N * 8), 1, 0.7);
    assert_twins_are_clean(report);
}

Test(memory, every_form_of_access_is_recorded_with_its_values)
{
    struct vt_run run = vt_run_ok(FULL PROGRAM("forms"));
    char *arena = g_strdup(strstr(run.err, "0x"));

    *strchr(arena, '\n') = 0;
    cr_assert_str_eq(vt_run_ok(PROGRAM("model") " %s vtrace.data | grep -v ^main", arena).out,
                     run.out);
}

Test(memory, an_attach_has_windows_too)
{
    vt_run_ok(PROGRAM("planted") " 1000000 & trap \"kill $!\" EXIT; sleep 0.2; "
                                 "vtrace record --memory --budget 50 --duration 1s -p $!");
    cr_assert_gt(
        vt_int(vt_row(vt_report("memory --by function"), "function", "far_apart"), "accesses"), 0);
    assert_twins_are_clean(vt_report("waste"));
}

Test(memory, reuse_distances_equal_a_naive_stacks)
{
    vt_run_ok(FULL PROGRAM("sweeps"));

    json_object *total = vt_field(vt_report("memory"), "total");
    GString *counts = g_string_new(NULL);

    for (size_t i = 0; i < vt_length(total, "reuse"); i++)
        g_string_append_printf(counts, "%" PRId64 "\n",
                               vt_int(vt_item(total, "reuse", i), "count"));
    cr_assert_str_eq(counts->str, vt_run_ok(PROGRAM("model") " reuse vtrace.data").out);
}

Test(memory, misses_agree_with_cachegrind_for_several_caches_in_one_pass)
{
    static const char *const shapes[] = {"32768,8,64", "16384,2,32"};
    const char *command = "gzip -c /usr/share/common-licenses/GPL-3 /usr/include/std*.h >/dev/null";

    vt_run_ok(FULL "%s", command);

    json_object *total =
        vt_field(vt_report("memory --cache 32K:8:64,1M:16 --cache 16K:2:32"), "total");

    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        /* The dynamic linker does more under valgrind, so gzip's own misses are compared. */
        const char *own = "awk '/^fn=/ { own = /=\\?\\?\\?$/ } /^[0-9]/ && own { n += $6 + $9 } "
                          "END { print n }' out";
        double theirs = strtod(vt_run_ok("valgrind -q --tool=cachegrind --cache-sim=yes --D1=%s "
                                         "--cachegrind-out-file=out %s; %s",
                                         shapes[i], command, own)
                                   .out,
                               NULL);
        json_object *ours = vt_field(
            vt_report("memory --module gzip --cache 32K:8:64,1M:16 --cache 16K:2:32"), "total");
        double misses = json_object_get_double(vt_item(vt_item(ours, "caches", i), "misses", 0));

        cr_assert_float_eq(misses / theirs, 1, 0.02, "%s: %.0f against %.0f", shapes[i], misses,
                           theirs);
    }
    cr_assert_eq(vt_length(total, "misses"), 2);
}

Test(memory, rows_are_by_line_loop_function_or_object)
{
    vt_run_ok(FULL PROGRAM("sweeps"));
    for (const char *const *by = (const char *[]){"line", "loop", "function", NULL}; *by; by++) {
        json_object *report = vt_report("memory --by %s --cache 8K:8:64", *by);
        json_object *rows = vt_row(report, "function", "by_rows");
        json_object *columns = vt_row(report, "function", "by_columns");

        cr_assert_eq(vt_int(rows, "stride"), 8);
        cr_assert_eq(vt_int(columns, "stride"), 1600);
        cr_assert_float_eq(json_object_get_double(vt_item(rows, "misses", 0)), 5000, 2);
        cr_assert_float_eq(json_object_get_double(vt_item(columns, "misses", 0)), 40000, 2);
        cr_assert_float_eq(vt_double(rows, "working_set") / 320000, 1, 0.25);
        cr_assert_str_eq(vt_string(columns, "object"), "matrix");
    }
    cr_assert_eq(vt_int(vt_row(vt_report("memory --by object"), "object", "matrix"), "accesses"),
                 80000);
    vt_assert_contains(vt_run_ok("vtrace report memory --by object").out,
                       "heap from main at sweeps.c");
}

Test(memory, past_its_limit_the_shadow_says_what_it_dropped)
{
    vt_run_ok(FULL PROGRAM("sweeps") " large");
    vt_assert_contains(vt_run_ok("vtrace report waste").out, "more than the 32 MiB");
    cr_assert_not(json_object_get_boolean(vt_field(vt_report("waste"), "exact")));
}

Test(memory, mistakes_are_named)
{
    vt_run_ok("vtrace record -- true");
    vt_assert_contains(vt_run("vtrace report waste").err, "vtrace record --memory");
    vt_assert_contains(vt_run("vtrace report memory --cache 32K").err, "size, ways and line size");
    vt_assert_contains(vt_run("vtrace report memory --cache 33000:8:64").err, "multiple");
    vt_assert_contains(vt_run("vtrace report memory --cache 1T:8:64").err, "limit");
    cr_assert_eq(vt_run("vtrace report functions --by loop").status, 2);
}

Test(memory, the_example_tool_sees_paths_values_and_operands)
{
    vt_run_ok(
        "vtrace record --memory=full -V multiply:b --value-period 1 -- " PROGRAM("planted") " 1");

    char *out = vt_run_ok(PROGRAM("straddles")).out;
    json_object *paths = vt_report("paths");
    int64_t count = 0;

    for (size_t i = 0; i < vt_length(paths, "rows"); i++)
        count += vt_int(vt_item(paths, "rows", i), "count");
    cr_assert_eq(strtol(out, &out, 10), count);
    cr_assert_geq(strtol(out + strlen(" paths,"), NULL, 10), N);
    vt_run_ok(FULL PROGRAM("forms"));
    vt_assert_contains(vt_run_ok(PROGRAM("straddles")).out, " operations\n");
    vt_assert_contains(vt_run(PROGRAM("straddles") " missing").err, "missing");
}
