/* Each view, against counts that follow from shop.c. */
#include "tests/cli/common.h"

static void record_shop(void)
{
    vt_enter_scratch();
    vt_record_soft("-V price:items --value-period 1 -- " VT_SHOP);
}

TestSuite(views, .init = record_shop, .fini = vt_leave_scratch, .timeout = 120);

/* One order in ten is bulk, with 20, 30 or 40 items in turn. */
#define WRAPPED_ITEMS (34 * 20 + 33 * 30 + 33 * 40)

static int64_t instructions(const char *options)
{
    return vt_int(vt_item(vt_report("summary %s", options), "rows", 0), "instructions");
}

Test(views, every_view_adds_up_to_the_summary)
{
    int64_t all = instructions("");

    cr_assert_eq(vt_sum(vt_report("functions"), "self"), all);
    cr_assert_eq(vt_sum(vt_report("tree"), "self"), all);
    cr_assert_eq(vt_sum(vt_report("threads"), "instructions"), all);
    cr_assert_eq(vt_sum(vt_report("mix"), "instructions"), all);
    cr_assert_eq(vt_sum(vt_report("paths"), "instructions"), all);
    cr_assert_eq(vt_number("vtrace script insns | wc -l"), all);
}

Test(views, the_summary_shows_values_on_paths)
{
    json_object *report = vt_report("summary");
    json_object *row = vt_item(report, "rows", 0);

    cr_assert(json_object_get_boolean(vt_field(report, "exact")));
    cr_assert_str_eq(vt_string(row, "source"), "soft");
    cr_assert_eq(vt_int(row, "threads"), 1);
    cr_assert_eq(vt_int(row, "gaps"), 0);
    cr_assert_geq(vt_int(row, "values_joined"), 1000);

    const char *text = vt_run_ok("vtrace report --function price").out;

    vt_assert_contains(text, "1 thread");
    vt_assert_contains(text, "items = 3  (900 samples)");
    vt_assert_contains(text, "items = 20 … 40  (100 samples");
}

Test(views, tree_separates_stacks)
{
    json_object *report = vt_report("tree --function depth");

    cr_assert_eq(vt_length(report, "rows"), 6);
    cr_assert_eq(vt_length(vt_item(report, "rows", 5), "stack"),
                 vt_length(vt_item(report, "rows", 0), "stack") + 5);

    json_object *wrap = vt_item(vt_report("tree --function wrap"), "rows", 0);

    cr_assert_eq(vt_int(wrap, "calls"), 100);
    vt_assert_contains(json_object_to_json_string_ext(vt_field(wrap, "stack"), 0),
                       "\"main\",\"price\",\"wrap\"]");
}

Test(views, a_cut_tree_keeps_the_costliest_stacks)
{
    json_object *all = vt_report("tree"), *top = vt_report("tree --top 12");
    int64_t least = INT64_MAX, costlier = 0;

    cr_assert_eq(vt_length(top, "rows"), 12);
    for (size_t i = 0; i < 12; i++)
        least = MIN(least, vt_int(vt_item(top, "rows", i), "total"));
    for (size_t i = 0; i < vt_length(all, "rows"); i++)
        costlier += vt_int(vt_item(all, "rows", i), "total") > least;
    cr_assert_lt(costlier, 12);
}

Test(views, loops_count_trips)
{
    json_object *loop = vt_row(vt_report("loops"), "function", "wrap");
    json_object *trips = vt_field(loop, "trips");

    cr_assert_eq(vt_int(loop, "entries"), 100);
    cr_assert_eq(vt_int(loop, "iterations"), WRAPPED_ITEMS);
    cr_assert_eq(vt_int(trips, "min"), 20);
    cr_assert_eq(vt_int(trips, "median"), 30);
    cr_assert_eq(vt_int(trips, "max"), 40);
    cr_assert_gt(vt_int(loop, "time_ns"), 0);
}

Test(views, branches_show_bias_and_targets)
{
    json_object *report = vt_report("branches --module shop");
    json_object *test = vt_shop_row(report, "bulk test"), *call = vt_shop_row(report, "pays");

    cr_assert_eq(MIN(vt_int(test, "taken"), vt_int(test, "not_taken")), 100);
    cr_assert_eq(MAX(vt_int(test, "taken"), vt_int(test, "not_taken")), 900);
    cr_assert_str_eq(vt_string(vt_item(call, "targets", 0), "target"), "by_card");
    cr_assert_eq(vt_int(vt_item(call, "targets", 0), "count"), 750);
    cr_assert_eq(vt_int(vt_item(call, "targets", 1), "count"), 250);
}

Test(views, inlined_code_keeps_its_name_and_lines)
{
    json_object *line = vt_shop_row(vt_report("lines"), "in tax");
    json_object *inlined = vt_shop_row(vt_report("inlined"), "calls tax");

    cr_assert_eq(vt_int(line, "count"), WRAPPED_ITEMS);
    cr_assert_str_eq(vt_string(line, "function"), "tax");
    cr_assert_str_eq(vt_string(inlined, "function"), "tax");
    cr_assert_str_eq(vt_string(inlined, "caller"), "wrap");
    cr_assert_eq(vt_int(inlined, "self"), vt_int(line, "instructions"));
}

Test(views, annotate_agrees_with_objdump)
{
    json_object *report = vt_report("annotate --function main");

    vt_run_ok("diff <(vtrace report annotate --function main --csv | tail -n +2 | cut -d, -f3) "
              "<(objdump -d --no-show-raw-insn --disassemble=main " VT_SHOP
              " | sed -n 's/^ *\\([0-9a-f]*\\):.*/0x\\1/p')");
    cr_assert_eq(vt_sum(report, "count"),
                 vt_int(vt_row(vt_report("functions"), "function", "main"), "self"));

    const char *text = vt_run_ok("vtrace report annotate --function price").out;

    vt_assert_contains(text, "if (items > 8) {");
    vt_assert_contains(text, "taken ");
    vt_assert_contains(text, "→ wrap");
    vt_assert_contains(text, "items = 3 … 40");
}

Test(views, calls_lead_to_one_call)
{
    json_object *report = vt_report("calls --function price --top 3");
    json_object *worst = vt_item(report, "rows", 0),
                *distribution = vt_item(report, "distributions", 0);
    json_object *all = vt_report("calls --function price");

    cr_assert_eq(vt_length(all, "rows"), 1000);
    cr_assert_eq(vt_int(distribution, "calls"), 1000);
    cr_assert_eq(vt_int(vt_field(distribution, "instructions"), "p50"),
                 vt_int(vt_item(all, "rows", 500), "instructions"));
    cr_assert_eq(vt_int(vt_field(distribution, "instructions"), "p99"),
                 vt_int(vt_item(all, "rows", 10), "instructions"));
    cr_assert_str_eq(vt_string(worst, "id"), vt_string(vt_item(all, "rows", 0), "id"));
    cr_assert_str_eq(vt_string(vt_item(worst, "values", 0), "value"), "40");
    cr_assert_eq(instructions(g_strconcat("--call ", vt_string(worst, "id"), NULL)),
                 vt_int(worst, "instructions"));
    cr_assert_eq(vt_sum(all, "instructions"), instructions("--under price"));
}

Test(views, stretches_of_time_add_up)
{
    json_object *call = vt_item(vt_report("calls --function price"), "rows", 20);
    int64_t before = instructions(g_strdup_printf("--time 0-%ldns", vt_int(call, "start_ns")));
    int64_t after = instructions(g_strdup_printf("--time %ldns-", vt_int(call, "start_ns")));

    cr_assert(before > 0 && after > 0);
    cr_assert_eq(before + after, instructions(""));
}

Test(views, several_recordings_merge)
{
    static const char *const sums[][2] = {{"functions", "self"}, {"tree", "calls"},
                                          {"paths", "count"},    {"loops", "iterations"},
                                          {"branches", "taken"}, {"lines", "count"}};

    vt_record_soft("-- " VT_SHOP " 1000");
    vt_record_soft("-o other.data -- " VT_SHOP " 3000");
    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++) {
        json_object *one = vt_report("%s --module shop", sums[i][0]);
        json_object *other = vt_report("%s --module shop -i other.data", sums[i][0]);
        json_object *both = vt_report("%s --module shop -i vtrace.data -i other.data", sums[i][0]);

        cr_assert_eq(vt_sum(both, sums[i][1]), vt_sum(one, sums[i][1]) + vt_sum(other, sums[i][1]),
                     "%s", sums[i][0]);
        cr_assert_eq(vt_length(both, "rows"), vt_length(one, "rows"), "%s", sums[i][0]);
    }
}

Test(views, csv_holds_the_same_rows_as_json)
{
    vt_run_ok(
        "vtrace report tree --csv > t.csv && vtrace report tree --json > t.json && python3 -c '\n"
        "import csv, json\n"
        "rows = json.load(open(\"t.json\"))[\"rows\"]\n"
        "cells = list(csv.DictReader(open(\"t.csv\")))\n"
        "assert len(rows) > 256\n"
        "assert [(r[\"stack\"], r[\"total\"]) for r in rows] == [(json.loads(c[\"stack\"]), "
        "int(c[\"total\"])) for c in cells]'");
}

Test(views, script_shows_values_in_place)
{
    const char *calls = vt_run_ok("vtrace script calls --under price --top 6").out;

    vt_assert_contains(calls, "price(items = 20) {\n");
    vt_assert_contains(calls, "  wrap(");
    vt_assert_contains(calls, "} price");
    vt_assert_contains(calls, "price(items = 3)");
    cr_assert_eq(vt_number("vtrace script calls --under price --top 6 | wc -l"), 6);
    cr_assert_eq(vt_number("vtrace script calls | grep -c ' price('"), 1000);
    cr_assert_eq(vt_number("vtrace script branches | grep -c 'values  items = 3$'"), 900);
    cr_assert_eq(vt_number("vtrace script branches | grep -c ' call .* => [0-9a-f]* wrap$'"), 100);
}
