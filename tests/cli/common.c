#include "tests/cli/common.h"

void vt_record_soft(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vt_run_ok("vtrace record --source soft %s", g_strdup_vprintf(format, args));
    va_end(args);
}

int64_t vt_number(const char *format, ...)
{
    va_list args;
    char *end;

    va_start(args, format);
    const char *command = g_strdup_vprintf(format, args);
    va_end(args);

    const char *out = vt_run_ok("%s", command).out;
    int64_t number = g_ascii_strtoll(out, &end, 10);

    cr_assert(end > out, "`%s` printed no number: %s", command, out);
    return number;
}

int64_t vt_line_of(const char *path, const char *comment)
{
    return vt_number("grep -nF \"/* %s */\" %s", comment, path);
}

json_object *vt_shop_row(json_object *report, const char *comment)
{
    return vt_row(report, "place",
                  g_strdup_printf("shop.c:%ld", vt_line_of(VT_CLI_SOURCE("shop.c"), comment)));
}

void vt_copy_enough(void)
{
    if (!g_file_test(VT_ENOUGH_SOURCE, G_FILE_TEST_EXISTS))
        cr_skip_test("this system has no " VT_ENOUGH_SOURCE);
    vt_run_ok("cp " VT_ENOUGH_SOURCE " .");
}

int64_t vt_sum(json_object *report, const char *field)
{
    int64_t sum = 0;

    for (size_t i = 0; i < vt_length(report, "rows"); i++)
        sum += vt_int(vt_item(report, "rows", i), field);
    return sum;
}
