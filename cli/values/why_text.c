#include "cli/values/why_text.h"

#include "cli/values/itinerary.h"
#include "lib/base/units.h"

#define MAX_UNEXPLAINED 3

static char *format_cost(const struct vt_table *table, const json_object *object, const char *field)
{
    return strcmp(vt_row_text(table->document, "cost"), "instructions")
               ? vt_format_time(vt_row_count(object, field))
               : vt_format_count(vt_row_count(object, field));
}

static void print_contrast(const struct vt_table *table, const json_object *slowest,
                           struct vt_out *out)
{
    g_autofree char *least = format_cost(table, slowest, "least_cost");
    bool timed = strcmp(vt_row_text(table->document, "cost"), "instructions") != 0;

    vt_print(out, VT_STYLE_PLAIN, "  the slowest %.2g%% take %s%s or more",
             100 * vt_row_real(slowest, "share_of_calls"), least, timed ? "" : " instructions");
    if (*vt_row_text(slowest, "diverge_after"))
        vt_print(out, VT_STYLE_PLAIN, ", and part from the others after %s",
                 vt_row_text(slowest, "diverge_after"));
    vt_print(out, VT_STYLE_PLAIN, "\n");
    for (size_t i = 0; i < vt_row_length(slowest, "callees"); i++) {
        const json_object *callee = vt_row_item(slowest, "callees", i);
        g_autofree char *slow = format_cost(table, callee, "in_slowest");
        g_autofree char *others = format_cost(table, callee, "in_others");

        vt_print(out, VT_STYLE_PLAIN, "    %s in ", slow);
        vt_print(out, VT_STYLE_BOLD, "%s", vt_row_text(callee, "function"));
        vt_print(out, VT_STYLE_PLAIN, ", against %s in the others\n", others);
    }
}

static void print_rows(const struct vt_table *table, size_t first, size_t count, struct vt_out *out)
{
    int width = (int)strlen("when");

    for (size_t i = first; i < first + count; i++)
        width = MAX(width, (int)vt_text_width(vt_row_text(vt_table_row(table, i), "condition")));
    vt_print(out, VT_STYLE_DIM, "   calls    cost   %-*s   precision  recall   path\n", width,
             "when");
    for (size_t i = first; i < first + count; i++) {
        const json_object *row = vt_table_row(table, i);
        const json_object *other = vt_table_row(table, i > first ? first : first + count - 1);
        g_autofree char *route =
            vt_itinerary_abridge(vt_row_text(row, "route"), vt_row_text(other, "route"));

        vt_print(out, VT_STYLE_PLAIN, "  %5.1f%%  %5.1f%%   ",
                 100 * vt_row_real(row, "share_of_calls"), 100 * vt_row_real(row, "share_of_cost"));

        int padding =
            width - (int)vt_print(out, VT_STYLE_VALUE, "%s", vt_row_text(row, "condition"));

        if (json_object_object_get(row, "precision"))
            vt_print(out, VT_STYLE_PLAIN, "%*s%11.0f%%%7.0f%%", padding, "",
                     100 * vt_row_real(row, "precision"), 100 * vt_row_real(row, "recall"));
        else
            vt_print(out, VT_STYLE_PLAIN, "%*s", padding + 20, "");
        vt_print(out, VT_STYLE_PLAIN, "   %s\n", route);
        if (*vt_row_text(row, "growth") &&
            (i + 1 == first + count ||
             strcmp(vt_row_text(row, "growth"), vt_row_text(vt_table_row(table, i + 1), "growth"))))
            vt_print(out, VT_STYLE_WARNING, "%19scost is %s\n", "", vt_row_text(row, "growth"));
    }
}

static void print_verdict(const json_object *entry, struct vt_out *out)
{
    vt_print(out, VT_STYLE_PLAIN, "  %s\n", vt_row_text(entry, "verdict"));
    if (!vt_row_length(entry, "try"))
        return;
    vt_print(out, VT_STYLE_PLAIN, "  try: vtrace record");
    for (size_t i = 0; i < vt_row_length(entry, "try"); i++) {
        g_autofree char *quoted =
            g_shell_quote(json_object_get_string(vt_row_item(entry, "try", i)));

        vt_print(out, VT_STYLE_VALUE, " --value %s", quoted);
    }
    vt_print(out, VT_STYLE_PLAIN, "\n");
}

static void print_function(const struct vt_table *table, const json_object *entry, size_t first_row,
                           struct vt_out *out)
{
    const char *cost = vt_row_text(table->document, "cost");
    const json_object *slowest = json_object_object_get(entry, "slowest");
    g_autofree char *calls = vt_table_format(table, entry, "calls", VT_COLUMN_COUNT);

    vt_print(out, VT_STYLE_BOLD, "%s", vt_row_text(entry, "function"));
    vt_print(out, VT_STYLE_PLAIN, "   %s calls, %.1f%% of all %s%s\n", calls,
             100 * vt_row_real(entry, "share"), cost, strcmp(cost, "instructions") ? " time" : "");
    if (slowest)
        print_contrast(table, slowest, out);
    if (vt_row_count(entry, "rows"))
        print_rows(table, first_row, vt_row_count(entry, "rows"), out);
    else
        print_verdict(entry, out);
}

/* Findings come first, and then the costliest functions that have none. */
void vt_why_print(const struct vt_table *table, struct vt_out *out)
{
    size_t count = vt_row_length(table->document, "functions");
    size_t unexplained = 0;
    size_t shown = 0;
    size_t row = 0;

    for (size_t i = 0; i < 2 * count; i++) {
        const json_object *entry = vt_row_item(table->document, "functions", i % count);

        if (i < count ? !vt_row_count(entry, "rows")
                      : !*vt_row_text(entry, "verdict") || unexplained++ >= MAX_UNEXPLAINED)
            continue;
        if (shown++)
            vt_print(out, VT_STYLE_PLAIN, "\n");
        print_function(table, entry, row, out);
        row += vt_row_count(entry, "rows");
    }
    if (unexplained > MAX_UNEXPLAINED) {
        vt_print(out, VT_STYLE_PLAIN, "\n");
        vt_print(out, VT_STYLE_DIM, "and %zu more with no finding: ask for one with --function\n",
                 unexplained - MAX_UNEXPLAINED);
    }
}
