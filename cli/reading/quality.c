/* What a reader must know about how far the figures can be trusted. */
#include "cli/reading/reading.h"
#include "lib/base/units.h"

static void note_losses(const struct vt_input *input, bool decoded, struct vt_table *table)
{
    const struct vt_model *model = input->model;
    const GArray *gaps = decoded ? input->flow->gaps : model->gaps;
    const GError *damage = vt_images_error(model->images);
    g_autofree char *covered = vt_format_time(vt_model_elapsed(model, model->end.time_ns));

    if (!model->end_reason)
        vt_table_note(
            table,
            "%s was cut short, or is still being written: these figures cover the %s that it holds",
            input->path, covered);
    else if (model->end.flags & VT_END_EARLY)
        vt_table_note(table, "%s stops early, after %s: %s", input->path, covered,
                      model->end_reason);
    if (gaps->len == 1)
        vt_table_note(table, "%s has a gap, so counts may be too low: %s", input->path,
                      g_array_index(gaps, struct vt_gap, 0).cause);
    else if (gaps->len)
        vt_table_note(table,
                      "%s has %u gaps, so counts may be too low: `vtrace report gaps` lists them. "
                      "The first: %s",
                      input->path, gaps->len, g_array_index(gaps, struct vt_gap, 0).cause);
    if (damage)
        vt_table_note(table, "some code or debug information is missing: %s", damage->message);
}

static void note_inferences(const struct vt_flow *flow, struct vt_table *table)
{
    g_autofree char *instructions = vt_format_count(flow->inferred_instructions);
    g_autofree char *frames = vt_format_count(flow->inferred_frames);

    if (flow->inferred_instructions)
        vt_table_note(table,
                      "%s more instructions were inferred to have run in gaps, and are in no count",
                      instructions);
    if (flow->inferred_frames)
        vt_table_note(table, "the stack was inferred at %s %s, so callers may be wrong there",
                      frames, flow->inferred_frames == 1 ? "place" : "places");
}

double vt_reading_overhead_percent(const struct vt_reading *reading)
{
    uint32_t most_ppm = 0;

    for (size_t i = 0; i < reading->input_count; i++)
        most_ppm = MAX(most_ppm, reading->inputs[i].model->end.overhead_ppm);
    return most_ppm / 1e4;
}

void vt_reading_qualify(const struct vt_reading *reading, struct vt_table *table)
{
    table->exact &= reading->exact;
    table->estimated |= reading->estimated;
    if (reading->estimated)
        vt_table_note(table, "counts are estimates (~), scaled up from bursts of trace: record "
                             "with --full for exact ones");
    if (vt_reading_overhead_percent(reading) > 0)
        vt_table_note(table, "recording was observed to cost the target %.1f%% of its time",
                      vt_reading_overhead_percent(reading));
    for (size_t i = 0; i < reading->input_count; i++) {
        note_losses(&reading->inputs[i], reading->has_run, table);
        note_inferences(reading->inputs[i].flow, table);
    }
    if (reading->options.ranking != VT_BY_INSTRUCTIONS)
        vt_reading_qualify_times(reading, table);
}

char *vt_reading_time_note(const struct vt_reading *reading, bool for_timeline)
{
    bool soft = false;
    uint64_t stall_ns = 0;

    if (!reading->cost.ns)
        return g_strdup("this trace has no timestamps, so it shows no times");
    for (size_t i = 0; i < reading->input_count; i++) {
        soft |= reading->inputs[i].model->start.source == VT_SOURCE_SOFT;
        stall_ns += reading->inputs[i].flow->stall_ns;
    }

    GString *note = g_string_new("times are estimated between timestamps");
    g_autofree char *stall = vt_format_time(stall_ns);

    if (soft)
        g_string_append(note, ". They include tracing overhead");
    if (soft && stall_ns)
        g_string_append_printf(note, "%s %s for which vtrace stalled threads",
                               for_timeline ? ", and" : ", but not", stall);
    return g_string_free(note, FALSE);
}

void vt_reading_qualify_times(const struct vt_reading *reading, struct vt_table *table)
{
    g_autofree char *note = vt_reading_time_note(reading, false);

    vt_table_note(table, "%s", note);
}

void vt_reading_warn(const struct vt_reading *reading)
{
    g_autoptr(vt_table) table = vt_table_new("", NULL, 0);

    vt_reading_qualify(reading, table);
    vt_table_say_notes(table);
}
