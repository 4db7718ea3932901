/* The HTML page, driven in headless Chromium by drive_page.py. */
#include "tests/cli/common.h"

TestSuite(page, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 180);

Test(page, works_by_mouse_and_keyboard_and_keeps_text_as_text)
{
    vt_record_soft("-o shop.data -V price:items --value-period 1 -- " VT_SHOP " 20000");
    vt_record_soft("-o odd.data -V greet:name/str -- " VT_PROGRAM("cli/odd_names"));
    vt_run_ok("vtrace report -i shop.data --html shop.html && vtrace report lines -i odd.data "
              "--html odd.html");
    vt_run_ok("/usr/bin/python3 -B " VT_SOURCE_DIR "/tests/cli/drive_page.py");
}
