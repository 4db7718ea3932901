#include "lib/base/units.h"
#include "lib/base/text.h"
#include "tests/support/run.h"

Test(units, times_need_a_unit)
{
    uint64_t time_ns = 1;

    cr_assert(vt_parse_time("1.5s", &time_ns, NULL) && time_ns == 1500 * VT_MS);
    cr_assert(vt_parse_time("250 us", &time_ns, NULL) && time_ns == 250 * VT_US);
    cr_assert(vt_parse_time("0", &time_ns, NULL) && time_ns == 0);
    for (const char *const *bad = (const char *[]){"5", "", "-1s", "1,5s", "1e3s", "s", NULL}; *bad;
         bad++)
        cr_assert_not(vt_parse_time(*bad, &time_ns, NULL), "%s", *bad);
}

Test(units, sizes_are_binary)
{
    uint64_t bytes = 0;

    cr_assert(vt_parse_size("64M", &bytes, NULL) && bytes == 64 << 20);
    cr_assert(vt_parse_size("1.5kib", &bytes, NULL) && bytes == 1536);
    cr_assert_not(vt_parse_size("99999999999T", &bytes, NULL));
    cr_assert_not(vt_parse_size("0x10", &bytes, NULL));
}

Test(units, formats)
{
    cr_assert_str_eq(vt_format_count(38112), "38,112");
    cr_assert_str_eq(vt_format_count(112), "112");
    cr_assert_str_eq(vt_format_rounded(2140000000), "2.1 G");
    cr_assert_str_eq(vt_format_time(1250000), "1.25 ms");
}

Test(text, control_characters_and_stray_bytes_are_escaped)
{
    cr_assert_str_eq(vt_text_printable("a\033[2Jé\xff\n"), "a\\x1b[2Jé\\xff\\x0a");
}
