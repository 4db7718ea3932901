#include "tests/decoder/support.h"

TestSuite(profiles, .init = vt_enter_scratch, .fini = vt_leave_scratch);

Test(profiles, paths_count_each_way_through_a_function)
{
    vt_record_flows("shapes");
    cr_assert_str_eq(
        vt_run_ok(VT_DUMP " -p vtrace.data | awk '/^path choose / { print $3, $4 }' | sort").out,
        "entry-return count=10000\nentry-return count=10000\nentry-return "
        "count=40000\nentry-return count=40000\n");
}

Test(profiles, loops_have_the_trips_of_their_source)
{
    vt_record_flows("shapes");
    cr_assert_str_eq(vt_run_ok(VT_DUMP " -l vtrace.data | grep -E '^loop "
                                       "(triangle|unoptimised|machine) ' | cut -d' ' -f2-6 | sort")
                         .out,
                     "machine depth=1 entries=3000 iterations=63000 trips=21-21\n"
                     "triangle depth=1 entries=3001 iterations=35000 trips=10-5000\n"
                     "triangle depth=2 entries=35000 iterations=12667500 trips=1-5000\n"
                     "unoptimised depth=1 entries=3000 iterations=4500 trips=0-3\n");
}

/* Each of these sums is every instruction once. */
static void assert_sums_agree(const char *options)
{
    struct vt_run sums =
        vt_run_ok(VT_DUMP " -cepu %s vtrace.data | awk '"
                          "/^instructions/ { all = $2 } /^routine/ { routines += $(NF - 1) } "
                          "/^context/ { contexts += $NF } /^edge/ { edges += $4 }"
                          "/^path/ { for (i = 1; $i !~ /^count=/; i++); paths += substr($i, 7) * "
                          "substr($(i + 1), 14) }"
                          "END { printf \"%%d %%d %%d %%d %%d\", (all > 0), routines - all, "
                          "contexts - all, edges - all, paths - all }'",
                  options);

    cr_assert_str_eq(sums.out, "1 0 0 0 0", "with '%s': %s", options, sums.out);
}

Test(profiles, functions_contexts_edges_and_paths_each_hold_every_instruction)
{
    vt_record_flows("tails recursion jumps signals fibres shapes");
    assert_sums_agree("");
    assert_sums_agree("--under choose");
    assert_sums_agree("--under dive");
}

static void assert_same_for_any_decoding(const char *options)
{
    vt_run_ok(VT_DUMP " -j 1 %s vtrace.data >one", options);
    vt_run_ok(VT_DUMP " -j 3 %s vtrace.data | diff one - >&2", options);
    vt_run_ok(VT_DUMP " -r %s vtrace.data | diff one - >&2", options);
}

Test(profiles, neither_jobs_nor_decoder_change_any_result)
{
    vt_run_ok("vtrace record --source soft -- sh -c '" VT_PROGRAM(
        "decoder/flows") " tails jumps signals fibres; "
                         "lua5.4 -e \"local t = {} for i = 1, 2000 do t[i] = tostring(i * 7919 %% "
                         "20011) pcall(error) end table.sort(t)\"'");
    assert_same_for_any_decoding("-cepl");
    assert_same_for_any_decoding("-cp");
    assert_same_for_any_decoding("-cpl --from 10000000 --until 40000000");
}

Test(profiles, long_runs_of_returns_and_very_many_callers_are_followed)
{
    vt_record_flows("crowd crowd");
    cr_assert_str_eq(vt_stacks_of("", "mark"),
                     "main;crowd;nest6;nest5;nest4;nest3;nest2;nest1;mark calls=140000\n");
    assert_same_for_any_decoding("-cp");
}

Test(profiles, a_calls_own_filter_gives_its_cost)
{
    char id[64];
    unsigned long cost;

    vt_record_flows("jumps recursion");
    cr_assert_eq(
        sscanf(
            vt_run_ok(VT_DUMP
                      " --frames vtrace.data | grep ';recursion;fibonacci;fibonacci$' | tail -n 1")
                .out,
            "return %63s %lu", id, &cost),
        2);
    vt_assert_contains(vt_dump(g_strdup_printf("--call %s", id), "^instructions"),
                       g_strdup_printf("instructions %lu ", cost));
    vt_assert_contains(vt_run(VT_DUMP " --call %s0 vtrace.data", id).err, "has no call");
}

Test(profiles, the_filter_on_callers_gives_their_total)
{
    unsigned long total;

    vt_record_flows("shapes");
    cr_assert_eq(
        sscanf(vt_dump("-u", "^routine choose "), "routine choose calls=100000 %*u %lu", &total),
        1);
    vt_assert_contains(vt_dump("--under choose", "^instructions"),
                       g_strdup_printf("instructions %lu ", total));
    vt_assert_contains(vt_run(VT_DUMP " --under absent vtrace.data").err,
                       "no function that matches 'absent'");
}

static unsigned long instructions_with(const char *options)
{
    return strtoul(vt_dump(options, "^instructions") + strlen("instructions"), NULL, 10);
}

Test(profiles, windows_of_time_share_out_the_instructions)
{
    vt_record_flows("phases");
    for (long split_ns = 5000000; split_ns < 200000000; split_ns *= 4)
        cr_assert_eq(instructions_with(g_strdup_printf("--until %ld", split_ns)) +
                         instructions_with(g_strdup_printf("--from %ld", split_ns)),
                     instructions_with(""));
}

Test(profiles, blocked_time_belongs_to_the_blocking_call)
{
    const char *format = "routine %*s calls=%*u %*u ns=%*u wait=%lu %*u ns=%*u wait=%lu";
    unsigned long own, total;

    vt_record_flows("phases");
    cr_assert_eq(sscanf(vt_dump("", "^routine nap "), format, &own, &total), 2);
    cr_assert(own == 0 && total >= 50000000, "%lu and %lu", own, total);
    cr_assert_eq(sscanf(vt_dump("", "^routine fibonacci "), format, &own, &total), 2);
    cr_assert_eq(total, 0);
}

Test(profiles, stacks_are_right_again_after_holes)
{
    double stacks, by_default, recovered;

    vt_record_flows("shapes");
    cr_assert_eq(sscanf(vt_run_ok(VT_PROGRAM("decoder/holes") " vtrace.data 10 100 600000").out,
                        "%lf %lf %lf", &stacks, &by_default, &recovered),
                 3);
    cr_assert_gt(stacks, 0.98);
    cr_assert_gt(recovered, 0.7);
}

Test(profiles, a_damaged_or_cut_file_is_a_gap_and_the_rest_still_counts)
{
    vt_record_flows("shapes shapes shapes");

    unsigned long whole = instructions_with("");

    vt_run_ok("cp vtrace.data whole.data; truncate -s -10 vtrace.data");
    vt_assert_contains(vt_dump("", "^gap"), "cut short");
    cr_assert_eq(instructions_with(""), whole);

    vt_run_ok("cp whole.data vtrace.data");
    vt_damage_piece("vtrace.data", 1);
    vt_assert_contains(vt_dump("", "^gap"), "fails its checksum");
    vt_assert_contains(vt_dump("", "^instructions"), "exact=0");
    cr_assert(instructions_with("") < whole && instructions_with("") > whole / 4);
    cr_assert_str_empty(vt_dump("-c", "^context (shapes|triangle|choose)"));
}
