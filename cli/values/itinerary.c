#include "cli/values/itinerary.h"

#include "cli/reading/route.h"
#include "decoder/values/calls.h"
#include "lib/base/units.h"

#define ARROW " → "
#define SHORT_ROUTE 9
#define STEPS_AFTER_FORK 4

static const struct vt_observed_call *median_call(const GPtrArray *calls)
{
    return calls->pdata[calls->len / 2];
}

static uint64_t trips_in(const struct vt_observed_call *call, const struct vt_loop *loop)
{
    uint64_t trips = 1;

    for (unsigned i = 0; i < call->step_count; i++) {
        const struct vt_loop *own = call->steps[i].path->loop;

        if (own && own->header == loop->header)
            trips += call->steps[i].repeats;
    }
    return trips;
}

static bool has_step(const GArray *steps, const struct vt_step *step)
{
    for (guint i = 0; i < steps->len; i++) {
        const struct vt_step *known = &g_array_index(steps, struct vt_step, i);

        if (known->line == step->line && known->file == step->file)
            return true;
    }
    return false;
}

static void append_step(GString *text, const GArray *steps, const struct vt_step *step)
{
    g_string_append(text, text->len ? ARROW : "");
    if (!steps->len || g_array_index(steps, struct vt_step, steps->len - 1).file != step->file) {
        g_autofree char *name = g_path_get_basename(step->file);

        g_string_append_printf(text, "%s:", name);
    }
    g_string_append_printf(text, "%u", step->line);
}

/* Appends the lines of @path that have not come yet, or its addresses if it has no lines. */
static void append_path(GString *text, GArray *steps, const struct vt_path *path)
{
    g_autoptr(GArray) own = vt_path_steps(path);

    for (guint i = 0; i < own->len; i++) {
        const struct vt_step *step = &g_array_index(own, struct vt_step, i);

        if (!has_step(steps, step)) {
            append_step(text, steps, step);
            g_array_append_vals(steps, step, 1);
        }
    }
    if (!own->len && (path->enters_loop || !path->loop)) {
        g_autofree char *route = vt_path_route(path);

        g_string_append_printf(text, "%s%s", text->len ? ARROW : "", route);
    }
}

static bool is_last_of_loop(const struct vt_observed_call *call, unsigned index)
{
    for (unsigned i = index + 1; i < call->step_count; i++) {
        if (call->steps[i].path->loop == call->steps[index].path->loop)
            return false;
    }
    return call->steps[index].path->loop;
}

static GArray *describe(const struct vt_observed_call *call, GString *text)
{
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(struct vt_step));

    for (unsigned i = 0; i < call->step_count; i++) {
        append_path(text, steps, call->steps[i].path);
        if (is_last_of_loop(call, i)) {
            g_autofree char *trips = vt_format_count(trips_in(call, call->steps[i].path->loop));

            g_string_append_printf(text,
                                   call->steps[i].path->loop->depth > 1
                                       ? " (inner loop, median %s trips in all)"
                                       : " (loop, median %s trips)",
                                   trips);
        }
    }
    return steps;
}

void vt_row_set_itinerary(json_object *row, const GPtrArray *calls)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_object *lines = vt_row_add_list(row, "lines");

    if (calls->len) {
        g_autoptr(GArray) steps = describe(median_call(calls), text);

        vt_list_add_lines(lines, steps);
    }
    vt_row_set_text(row, "route", text->str);
}

char *vt_itinerary_fork(const GPtrArray *calls, const GPtrArray *others)
{
    g_autoptr(GString) ignored = g_string_new(NULL);
    g_autoptr(GArray) ours = describe(median_call(calls), ignored);
    g_autoptr(GArray) theirs = describe(median_call(others), ignored);
    const struct vt_step *a = (const struct vt_step *)ours->data;
    const struct vt_step *b = (const struct vt_step *)theirs->data;
    guint shared = 0;

    while (shared < MIN(ours->len, theirs->len) && a[shared].line == b[shared].line)
        shared++;
    if (!shared || shared == MAX(ours->len, theirs->len))
        return NULL;

    g_autofree char *name = g_path_get_basename(a[shared - 1].file);

    return g_strdup_printf("%s:%u", name, a[shared - 1].line);
}

char *vt_itinerary_abridge(const char *route, const char *other)
{
    g_auto(GStrv) steps = g_strsplit(route, ARROW, -1);
    g_auto(GStrv) others = g_strsplit(other, ARROW, -1);
    GString *text = g_string_new(NULL);
    guint count = g_strv_length(steps);
    guint fork = 0;
    bool skipping = false;

    while (steps[fork] && others[fork] && !strcmp(steps[fork], others[fork]))
        fork++;
    for (guint i = 0; i < count; i++) {
        bool shown = count <= SHORT_ROUTE || !i || i + 1 == count || strchr(steps[i], '(') ||
                     (i + 1 >= fork && i < fork + STEPS_AFTER_FORK);

        if (shown || !skipping)
            g_string_append_printf(text, "%s%s", i ? ARROW : "", shown ? steps[i] : "…");
        skipping = !shown;
    }
    return g_string_free(text, FALSE);
}
