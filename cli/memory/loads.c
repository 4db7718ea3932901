#include "cli/memory/loads.h"

#include <math.h>

#include "cli/reading/route.h"
#include "cli/values/profile.h"
#include "decoder/memory/loads.h"

#define HOTTEST 20
#define TOP_VALUES 8

GPtrArray *vt_reading_loads(struct vt_reading *reading)
{
    GPtrArray *loads = g_ptr_array_new_with_free_func((GDestroyNotify)vt_loads_free);

    for (size_t i = 0; i < reading->input_count; i++)
        if (vt_model_has_operands(reading->inputs[i].model))
            g_ptr_array_add(loads, vt_loads_new(reading->inputs[i].flow));
    return loads;
}

static int compare_sites(const void *left, const void *right)
{
    const struct vt_load_site *a = *(void *const *)left, *b = *(void *const *)right;

    return (a->loads < b->loads) - (a->loads > b->loads);
}

static void set_row(json_object *row, const struct vt_load_site *site)
{
    vt_row_set_code(row, site->insn.routine, site->insn.file, site->insn.offset);

    g_autofree char *name = g_strconcat("load at ", vt_row_text(row, "place"), NULL);

    vt_row_set_text(row, "module", site->insn.file->name);
    vt_row_set_text(row, "name", name);
    vt_row_set_count(row, "loads", llround(site->loads));
    vt_row_set_profile(row, &site->field, site->values, TOP_VALUES);
    vt_row_set_commonest(row);
    vt_row_set_histogram(row, site->values);
}

size_t vt_loads_add_rows(const GPtrArray *loads, struct vt_reading *reading, struct vt_table *table)
{
    g_autoptr(GPtrArray) hot = g_ptr_array_new();

    for (guint i = 0; i < loads->len; i++) {
        const GPtrArray *sites = ((const struct vt_loads *)loads->pdata[i])->accesses.insns;

        for (guint j = 0; j < sites->len; j++) {
            struct vt_load_site *site = sites->pdata[j];

            if (site->values && vt_reading_selects(reading, site->insn.routine))
                g_ptr_array_add(hot, site);
        }
    }
    g_ptr_array_sort(hot, compare_sites);
    for (guint i = 0; i < MIN(hot->len, HOTTEST); i++) {
        json_object *row = vt_table_add(table);

        if (row)
            set_row(row, hot->pdata[i]);
    }
    return MIN(hot->len, HOTTEST);
}
