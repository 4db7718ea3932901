#include "decoder/views/waits.h"
#include "cli/reading/route.h"
#include "cli/report/view.h"
#include "lib/base/units.h"

#define SHOWN_FRAMES 8

static const struct vt_column columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"total_ns", "blocked", VT_COLUMN_TIME},
    {"count", "count", VT_COLUMN_COUNT},
    {"max_ns", "longest", VT_COLUMN_TIME},
    {"syscall", "in"},
    {"stack", "stack, innermost first"},
    {"waker_tid"},
    {"waker_stack"},
    {"waker_syscall"},
    {"waker_syscall_stack"},
    {"waker_blocked_ns"},
    {0},
};

static int compare_stacks(struct vt_reading *reading, const struct vt_context *a,
                          const struct vt_context *b)
{
    int order = vt_descending(a ? a->depth : 0, b ? b->depth : 0);

    for (; !order && a && b && a != b && a->routine; a = a->parent, b = b->parent)
        order = vt_descending(vt_reading_function(reading, a->routine)->index,
                              vt_reading_function(reading, b->routine)->index);
    return order;
}

static int compare_places(const void *left, const void *right, void *reading)
{
    const struct vt_wait *a = left, *b = right;

    return vt_descending(a->place.syscall, b->place.syscall) ?: vt_descending(a->waker_tid, b->waker_tid)
        ?: compare_stacks(reading, a->place.context, b->place.context) ?: compare_stacks(reading, a->waker, b->waker);
}

static int compare_totals(const void *a, const void *b)
{
    return vt_descending(((const struct vt_wait *)a)->total_ns,
                         ((const struct vt_wait *)b)->total_ns);
}

static void merge_wait(struct vt_wait *into, const struct vt_wait *wait)
{
    into->count += wait->count;
    into->total_ns += wait->total_ns;
    into->max_ns = MAX(into->max_ns, wait->max_ns);
    into->waker_blocked_ns += wait->waker_blocked_ns;
    if (wait->waker_longest_ns > into->waker_longest_ns) {
        into->waker_longest_ns = wait->waker_longest_ns;
        into->waker_blocked = wait->waker_blocked;
    }
}

/* --function and --module choose the waits that have such a function anywhere on their stack. */
static bool is_selected(const struct vt_reading *reading, const struct vt_context *context)
{
    for (; context->routine; context = context->parent)
        if (vt_reading_selects(reading, context->routine))
            return true;
    return !reading->options.function && !reading->options.module;
}

static void set_wait(json_object *row, const struct vt_reading *reading, const struct vt_wait *wait)
{
    g_autofree char *syscall = vt_wait_name(wait->place.syscall);
    g_autofree char *waker_syscall =
        wait->waker_longest_ns ? vt_wait_name(wait->waker_blocked.syscall) : NULL;

    vt_row_set_text(row, "syscall", syscall);
    vt_row_set_stack(row, "stack", wait->place.context);
    vt_row_set_count(row, "count", wait->count);
    vt_row_set_count(row, "total_ns", wait->total_ns);
    vt_row_set_count(row, "max_ns", wait->max_ns);
    vt_row_set_real(row, "share", (double)wait->total_ns / (double)MAX(reading->cost.wait_ns, 1));
    vt_row_set(row, "waker_tid", wait->waker_tid ? json_object_new_uint64(wait->waker_tid) : NULL);
    vt_row_set_stack(row, "waker_stack", wait->waker);
    vt_row_set_text(row, "waker_syscall", waker_syscall);
    vt_row_set_stack(row, "waker_syscall_stack", wait->waker_blocked.context);
    vt_row_set_count(row, "waker_blocked_ns", wait->waker_blocked_ns);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    g_autoptr(GPtrArray) profiles = g_ptr_array_new_with_free_func((GDestroyNotify)vt_waits_free);
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(struct vt_wait));

    for (size_t i = 0; i < reading->input_count; i++)
        g_ptr_array_add(profiles, vt_waits_new(reading->inputs[i].flow));
    if (!vt_reading_run(reading, error))
        return false;
    for (guint i = 0; i < profiles->len; i++)
        vt_waits_collect(profiles->pdata[i], waits);
    g_array_sort_with_data(waits, compare_places, reading);
    for (guint i = waits->len; i-- > 1;) {
        struct vt_wait *wait = &g_array_index(waits, struct vt_wait, i);

        if (!compare_places(wait - 1, wait, reading)) {
            merge_wait(wait - 1, wait);
            g_array_remove_index_fast(waits, i);
        }
    }
    g_array_sort(waits, compare_totals);
    for (guint i = 0; i < waits->len; i++) {
        const struct vt_wait *wait = &g_array_index(waits, struct vt_wait, i);
        json_object *row = is_selected(reading, wait->place.context) ? vt_table_add(table) : NULL;

        if (row)
            set_wait(row, reading, wait);
    }
    if (reading->options.flow.tid || reading->options.flow.under || reading->options.flow.call.tid)
        vt_table_note(table, "wakers that the filter leaves out are not shown: --function picks "
                             "waits without hiding them");
    vt_table_note(table,
                  "a system call's time is all that it spent in the kernel, working or blocked");
    return true;
}

static char *format_stack(const json_object *row, const char *field)
{
    size_t length = vt_row_length(row, field);
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < MIN(length, SHOWN_FRAMES); i++) {
        g_autofree char *name =
            vt_short_name(json_object_get_string(vt_row_item(row, field, length - 1 - i)));

        g_string_append_printf(text, "%s%s", i ? " ← " : "", name);
    }
    g_string_append(text, length > SHOWN_FRAMES ? " ← …" : "");
    return g_string_free(text, FALSE);
}

static void condense(json_object *row)
{
    g_autofree char *stack = format_stack(row, "stack");

    vt_row_set_text(row, "stack", stack);
    if (!vt_row_count(row, "waker_tid"))
        return;

    g_autofree char *waker = format_stack(row, "waker_stack");
    g_autofree char *blocked = format_stack(row, "waker_syscall_stack");
    g_autofree char *time = vt_format_time(vt_row_count(row, "waker_blocked_ns"));
    g_autofree char *who =
        g_strdup_printf("woken by thread %s in %s", vt_row_text(row, "waker_tid"), waker);
    g_autofree char *why = g_strdup_printf("which was blocked for %s of that, longest in %s: %s",
                                           time, vt_row_text(row, "waker_syscall"), blocked);
    bool running = 2 * vt_row_count(row, "waker_blocked_ns") < vt_row_count(row, "total_ns");
    json_object *below = vt_row_add_list(row, "below");

    vt_list_add_text(below, who);
    vt_list_add_text(below, running ? "which was mostly running meanwhile" : why);
}

const struct vt_view vt_waits_view = {
    "waits",        "Time in system calls or pre-empted, by stack, and who ended each wait",
    columns,        15,
    build,          .condense = condense,
    .streams = true};
