/* Counts of a real program, against gcov and callgrind. */
#include "tests/cli/common.h"

TestSuite(oracles, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static void record_enough(void)
{
    vt_copy_enough();
    vt_run_ok("gcc -O0 -g -DNDEBUG enough.c -o enough");
    vt_record_soft("-- ./enough " VT_ENOUGH_ARGUMENTS);
}

Test(oracles, lines_and_branches_agree_with_gcov)
{
    record_enough();
    vt_run_ok("gcc -O0 --coverage -DNDEBUG enough.c -o covered && ./covered " VT_ENOUGH_ARGUMENTS
              " && "
              "gcov -b --json-format --stdout covered-enough.gcda > gcov.json && "
              "vtrace report lines --module enough --json > lines.json && "
              "vtrace report branches --module enough --json > branches.json");
    cr_log_info("%s", vt_run_ok("python3 " VT_SOURCE_DIR "/tests/cli/against_gcov.py").out);
}

Test(oracles, calls_and_instructions_agree_with_callgrind)
{
    record_enough();
    vt_run_ok("valgrind --tool=callgrind --compress-strings=no --compress-pos=no --separate-recs=1 "
              "--skip-plt=no "
              "--callgrind-out-file=theirs ./enough " VT_ENOUGH_ARGUMENTS);

    json_object *report = vt_report("functions --module enough");
    size_t compared = 0;

    for (size_t i = 0; i < vt_length(report, "rows"); i++) {
        json_object *row = vt_item(report, "rows", i);
        const char *name = vt_string(row, "function");

        if (vt_run("grep -qE '^(local|int) .*\\b%s\\(' enough.c", name).status)
            continue;
        cr_assert_eq(vt_int(row, "calls"),
                     vt_number("awk -F'[= ]' '/^cfn=/ { callee = $2 } /^calls=/ && callee == "
                               "\"%s\" { sum += $2 } END { print sum }' theirs",
                               name),
                     "%s", name);
        cr_assert_eq(vt_int(row, "self"),
                     vt_number("awk -F'[= ]' '/^fn=/ { fn = $2 } /^calls=/ { getline; next } "
                               "/^[0-9]/ && fn == \"%s\" { sum += $2 } END { print sum }' theirs",
                               name),
                     "%s", name);
        compared++;
    }
    cr_assert_geq(compared, 8);
}
