/* The stepper and its packets are checked against libipt before anything is checked against them.
 */
#include "tests/exact/compare.h"

TestSuite(oracle, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

Test(oracle, libipt_decodes_the_steppers_packets)
{
    vt_build_random_program(2, "");
    vt_run_ok("readelf -lW random | awk '/LOAD.*R E/ { print \"random\", $2, $5, $3 }' >t.images");
    vt_run_ok(VT_STEP " --list stepped --raw t.pt --timing --psb 300 --interrupts 97 ./random | "
                      "cmp - <(./random)");
    vt_assert_lists_stepped(VT_PTCHECK " --list t.pt", "seed 2");
    cr_assert_str_eq(vt_run_ok(VT_PTCHECK " t.pt").out, vt_run_ok("wc -l <stepped").out);
}

Test(oracle, the_checker_refuses_a_trace_of_other_code)
{
    vt_build_random_program(4, "");
    vt_run_ok(VT_STEP " --raw t.pt ./random >/dev/null");
    vt_build_random_program(6, "");
    vt_run_ok("readelf -lW random | awk '/LOAD.*R E/ { print \"random\", $2, $5, $3 }' >t.images");
    cr_assert_eq(vt_run(VT_PTCHECK " t.pt").status, 1);
}
