/* The values and why views, on a program whose costs have planted causes. */
#include "tests/support/rows.h"

#define PLANTED VT_PROGRAM("values/planted")

TestSuite(why, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static json_object *expect_condition(json_object *report, const char *function,
                                     const char *condition)
{
    json_object *row = vt_row(report, "function", function);

    cr_expect(g_regex_match_simple(condition, vt_string(row, "condition"), G_REGEX_ANCHORED, 0),
              "%s: %s", function, vt_string(row, "condition"));
    cr_expect_geq(vt_double(row, "precision"), 0.95, "%s", function);
    cr_expect_geq(vt_double(row, "recall"), 0.95, "%s", function);
    cr_expect_gt(vt_double(row, "share_of_cost"), vt_double(row, "share_of_calls"), "%s", function);
    cr_expect_gt(vt_length(row, "lines"), 1, "%s", function);
    return row;
}

static json_object *entry_of(json_object *report, const char *function)
{
    for (size_t i = 0; i < vt_length(report, "functions"); i++) {
        if (!strcmp(vt_string(vt_item(report, "functions", i), "function"), function))
            return vt_item(report, "functions", i);
    }
    cr_assert_fail("%s is not in the report", function);
    return NULL;
}

Test(why, finds_planted_causes)
{
    vt_run_ok(
        "vtrace record --value-period 1 -V 'by_[cfnot]*:*' -V by_prefix:key/str -V 'threshold:*' "
        "-V quadratic:n -V linear:n -V sorting:n -- " PLANTED " 6000");

    json_object *report = vt_report("why --module planted --function '*'");
    json_object *threshold = expect_condition(report, "threshold", "len (> 4096|>= 4096)$");

    cr_expect_float_eq(vt_double(threshold, "share_of_calls"), 403.0 / 4500, 0.02);
    expect_condition(report, "by_case", "op == SCAN$");
    expect_condition(report, "by_null", "cache == NULL$");
    expect_condition(report, "by_prefix", "key starts with \"admin:\"$");
    expect_condition(report, "by_two", "(width > 64 && depth <= 10|depth <= 10 && width > 64)$");
    expect_condition(report, "by_order", "want > have$");
    expect_condition(report, "by_flag", "\\(flags & 0x20\\) != 0$");
    cr_expect_str_eq(vt_string(vt_row(report, "function", "quadratic"), "growth"),
                     "quadratic in n");
    cr_expect_str_eq(vt_string(vt_row(report, "function", "linear"), "growth"), "linear in n");
    cr_expect_str_eq(vt_string(vt_row(report, "function", "sorting"), "growth"), "n log n in n");
    cr_expect_eq(vt_int(entry_of(report, "by_chance"), "rows"), 0);
    vt_assert_contains(vt_run_ok("vtrace report why --function by_case").out,
                       "(loop, median 300 trips)");
}

Test(why, default_values_suffice_for_scalars_and_point_to_the_rest)
{
    vt_run_ok("vtrace record -- " PLANTED " 20000");

    json_object *report = vt_report("why --function 'by_*'");
    const char *text = vt_run_ok("vtrace report why --function by_chance").out;

    expect_condition(report, "by_case", "op == SCAN$");
    expect_condition(report, "by_null", "cache == NULL$");
    cr_expect_eq(vt_int(entry_of(report, "by_prefix"), "rows"), 0);
    vt_assert_contains(json_object_to_json_string(entry_of(report, "by_prefix")),
                       "by_prefix:key\\/str");
    vt_assert_contains(text, "nothing sampled predicts its cost");
    vt_assert_contains(text, "--value 'by_chance:cache->hits'");
}

Test(why, the_slowest_calls_are_told_apart_by_value_and_callee)
{
    vt_run_ok("vtrace record --value-period 1 -V by_prefix:key/str -- " PLANTED " 6000");

    json_object *report = vt_report("why --slowest 1%% --function by_prefix");
    json_object *row = expect_condition(report, "by_prefix", "key starts with \"admin:\"$");

    cr_expect_str_eq(vt_string(row, "callee"), "rebuild");
    vt_assert_contains(vt_run_ok("vtrace report why --slowest 1%% --function by_prefix").out,
                       "part from the others after planted.c:");
}

Test(why, no_sample_sits_on_a_path_that_its_value_could_not_take)
{
    vt_run_ok("vtrace record --value-period 1 -V threshold:len -- " PLANTED);

    json_object *paths = vt_report("paths --function threshold");
    int64_t samples = 0;
    int64_t short_ones = 0;

    for (size_t i = 0; i < vt_length(paths, "rows"); i++) {
        json_object *row = vt_item(paths, "rows", i);

        for (size_t j = 0; j < vt_length(row, "values"); j++) {
            json_object *value = vt_item(row, "values", j);
            bool low = strtol(vt_string(value, "min"), NULL, 10) <= 4096;

            if (strcmp(vt_string(value, "name"), "len"))
                continue;
            cr_assert_eq(low, strtol(vt_string(value, "max"), NULL, 10) <= 4096);
            cr_assert_eq(vt_int(value, "samples"), vt_int(row, "count"));
            samples += vt_int(value, "samples");
            short_ones += low;
        }
    }
    cr_assert_eq(samples, 3000);
    cr_assert_eq(short_ones, 1);
}

Test(why, constant_and_repeated_arguments_are_pointed_out)
{
    vt_run_ok("vtrace record --value-period 1 -V 'repeated:*' -- " PLANTED);

    json_object *base = vt_row(vt_report("values --function repeated"), "name", "base");
    json_object *stack = vt_field(vt_item(base, "contexts", 0), "stack");
    const char *text = vt_run_ok("vtrace report values --function repeated").out;

    cr_assert_float_eq(vt_double(base, "invariance"), 0.99, 1e-6);
    cr_assert_eq(vt_int(base, "distinct"), 2);
    cr_assert_str_eq(vt_string(vt_item(base, "histogram", 1), "from"), "16");
    vt_assert_contains(json_object_to_json_string(stack), "\"main\", \"repeated\"");
    vt_assert_contains(text, "base is nearly constant: 10");
    vt_assert_contains(text, "repeat an earlier call's");
}
