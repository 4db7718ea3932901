#include "cli/reading/route.h"
#include "cli/report/view.h"

static const struct vt_column columns[] = {
    {"share", "share", VT_COLUMN_SHARE},
    {"instructions", "instructions", VT_COLUMN_COUNT},
    {"time_ns", "time", VT_COLUMN_TIME},
    {"entries", "entries", VT_COLUMN_COUNT},
    {"iterations", "iterations", VT_COLUMN_COUNT},
    {"trips", "min/median/max trips", VT_COLUMN_NUMBER},
    {"depth", "depth", VT_COLUMN_NUMBER},
    {"place", "loop"},
    {"function", "function", VT_COLUMN_NAME},
    {"file"},
    {"line"},
    {"address"},
    {"wait_ns"},
    {0},
};

static int compare_headers(const void *left, const void *right, void *reading)
{
    const struct vt_loop *a = left, *b = right;

    return vt_descending(vt_reading_function(reading, b->routine)->index,
                         vt_reading_function(reading, a->routine)->index)
               ?: vt_descending(b->header, a->header);
}

static int compare_ranks(const void *left, const void *right, void *reading)
{
    const struct vt_loop *a = left, *b = right;

    return vt_descending(vt_reading_rank(reading, a->self), vt_reading_rank(reading, b->self));
}

static int compare_trips(const void *a, const void *b)
{
    return vt_descending(((const struct vt_trips *)b)->trips, ((const struct vt_trips *)a)->trips);
}

static void clear_loop(void *loop)
{
    g_clear_pointer(&((struct vt_loop *)loop)->trips, g_array_unref);
}

static void merge_loop(struct vt_loop *into, const struct vt_loop *loop)
{
    into->entries += loop->entries;
    into->iterations += loop->iterations;
    into->min_trips = MIN(into->min_trips, loop->min_trips);
    into->max_trips = MAX(into->max_trips, loop->max_trips);
    vt_cost_accumulate(&into->self, loop->self);
    g_array_append_vals(into->trips, loop->trips->data, loop->trips->len);
}

/* Copies of the selected loops, one for all the inputs that ran it. */
static GArray *merge_loops(struct vt_reading *reading)
{
    GArray *loops = g_array_new(FALSE, FALSE, sizeof(struct vt_loop));

    g_array_set_clear_func(loops, clear_loop);
    for (size_t i = 0; i < reading->input_count; i++) {
        const GPtrArray *own = reading->inputs[i].flow->loops;

        for (guint j = 0; j < own->len; j++) {
            struct vt_loop loop = *(struct vt_loop *)own->pdata[j];

            if (!(loop.entries || loop.iterations) || !vt_reading_selects(reading, loop.routine))
                continue;
            loop.trips = g_array_copy(loop.trips);
            g_array_append_val(loops, loop);
        }
    }
    g_array_sort_with_data(loops, compare_headers, reading);
    for (guint i = loops->len; i-- > 1;) {
        struct vt_loop *loop = &g_array_index(loops, struct vt_loop, i);

        if (!compare_headers(loop - 1, loop, reading)) {
            merge_loop(loop - 1, loop);
            g_array_remove_index_fast(loops, i);
        }
    }
    return loops;
}

static uint64_t median_trips(const struct vt_loop *loop)
{
    const struct vt_trips *trips = (const struct vt_trips *)loop->trips->data;
    uint64_t entries = 0, seen = 0;

    g_array_sort(loop->trips, compare_trips);
    for (guint i = 0; i < loop->trips->len; i++)
        entries += trips[i].entries;
    for (guint i = 0; i < loop->trips->len; i++)
        if (2 * (seen += trips[i].entries) >= entries)
            return CLAMP(trips[i].trips, loop->min_trips, loop->max_trips);
    return 0;
}

static void set_loop(json_object *row, struct vt_reading *reading, const struct vt_loop *loop)
{
    vt_row_set_loop(row, reading, loop);
    vt_row_set_count(row, "entries", loop->entries);
    vt_row_set_count(row, "iterations", loop->iterations);
    vt_row_set_count(row, "depth", loop->depth);
    vt_row_set_cost(row, reading, loop->self);

    json_object *trips = vt_row_add_object(row, "trips");

    vt_row_set_count(trips, "min", loop->min_trips);
    vt_row_set_count(trips, "median", median_trips(loop));
    vt_row_set_count(trips, "max", loop->max_trips);
}

static bool build(struct vt_reading *reading, struct vt_table *table, GError **error)
{
    vt_reading_need(reading, VT_NEED_LOOPS);
    if (!vt_reading_count(reading, error))
        return false;

    g_autoptr(GArray) loops = merge_loops(reading);

    g_array_sort_with_data(loops, compare_ranks, reading);
    for (guint i = 0; i < loops->len; i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_loop(row, reading, &g_array_index(loops, struct vt_loop, i));
    }
    vt_table_note(table, "a loop's cost includes its inner loops, but not its callees");
    vt_reading_qualify_times(reading, table);
    return true;
}

static void condense(json_object *row)
{
    const json_object *trips = json_object_object_get(row, "trips");
    g_autofree char *text =
        g_strdup_printf("%s / %s / %s", vt_row_text(trips, "min"), vt_row_text(trips, "median"),
                        vt_row_text(trips, "max"));

    vt_row_set_text(row, "trips", text);
}

const struct vt_view vt_loops_view = {"loops",        "Each loop's entries, trip counts and time",
                                      columns,        30,
                                      build,          .condense = condense,
                                      .streams = true};
