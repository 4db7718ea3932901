#include "decoder/values/sample.h"

#include <inttypes.h>

#include "decoder/values/pairing.h"

struct entry {
    struct vt_recorded_site recorded;
    uint32_t id; /* 0 for a PTWRITE, which has no record */
    struct entry *next_here;
};

struct vt_samples {
    GPtrArray *entries;
    GHashTable *by_id;
    GHashTable *by_place; /* the first entry at each instruction */
    struct vt_pairing *pairing;
    vt_unplaced_fn *unplaced;
    void *unplaced_data;
    uint64_t lost;
    uint64_t written; /* the last PTWRITE's operand */
};

static void entry_free(void *entry)
{
    vt_site_free(((struct entry *)entry)->recorded.site);
    g_free(entry);
}

static guint hash_place(const void *entry)
{
    return (guint)((const struct vt_recorded_site *)entry)->site->file_offset;
}

static gboolean same_place(const void *left, const void *right)
{
    const struct vt_recorded_site *a = left;
    const struct vt_recorded_site *b = right;

    /* Probes and the trace's sideband may each have stored the file. */
    return a->site->file_offset == b->site->file_offset &&
           (a->file == b->file ||
            (a->file && b->file && a->file->image && b->file->image &&
             !strcmp(vt_image_path(a->file->image), vt_image_path(b->file->image))));
}

static struct entry *first_at(const struct vt_samples *samples, const struct vt_file *file,
                              uint64_t file_offset)
{
    struct vt_site site = {.file_offset = file_offset};

    return g_hash_table_lookup(samples->by_place, &(struct vt_recorded_site){0, file, &site});
}

static void remove_shadowed(struct vt_site *site, const struct vt_site *other)
{
    if (site->requested || !other->requested || site->kind != other->kind)
        return;
    for (guint i = site->fields->len; i--;) {
        if (vt_site_find_field(other, vt_site_field(site, i)->scope, vt_site_field(site, i)->name))
            g_array_remove_index(site->fields, i);
    }
}

static struct entry *add_site(struct vt_samples *samples, uint32_t id, const struct vt_file *file,
                              struct vt_site *site)
{
    struct entry *entry = g_new(struct entry, 1);
    struct entry *last = NULL;
    unsigned neighbours = 0;

    *entry = (struct entry){{samples->entries->len, file, site}, id};
    g_ptr_array_add(samples->entries, entry);
    g_hash_table_insert(samples->by_id, GUINT_TO_POINTER(id), entry);
    for (struct entry *other = first_at(samples, file, site->file_offset); other;
         other = other->next_here, neighbours++) {
        remove_shadowed(site, other->recorded.site);
        remove_shadowed(other->recorded.site, site);
        last = other;
    }
    if (!last)
        g_hash_table_add(samples->by_place, entry);
    else if (neighbours < 2 * VT_MAX_SAMPLES_AT_EVENT)
        last->next_here = entry;
    return entry;
}

static struct vt_sample hit_sample(const struct entry *entry, const struct vt_hit *hit)
{
    return (struct vt_sample){&entry->recorded, hit->weight, hit->unreadable,
                              (const uint8_t *)(hit + 1), hit->size};
}

static void on_unpaired(uint32_t tid, const struct vt_hit *hit, void *data)
{
    struct vt_samples *samples = data;
    const struct entry *entry = g_hash_table_lookup(samples->by_id, GUINT_TO_POINTER(hit->site));

    if (entry && samples->unplaced) {
        struct vt_sample sample = hit_sample(entry, hit);

        samples->unplaced(&sample, tid, hit->time_ns, samples->unplaced_data);
    }
}

struct vt_samples *vt_samples_new(const struct vt_model *model)
{
    struct vt_samples *samples = g_new0(struct vt_samples, 1);

    samples->entries = g_ptr_array_new_with_free_func(entry_free);
    samples->by_id = g_hash_table_new(NULL, NULL);
    samples->by_place = g_hash_table_new(hash_place, same_place);
    samples->pairing = vt_pairing_new(model, on_unpaired, samples);
    for (guint i = 0; i < model->records->len; i++) {
        const struct vt_record *record = &g_array_index(model->records, struct vt_record, i);
        struct vt_lost_samples_record lost;
        struct vt_site_record fixed;

        if (record->kind == VT_RECORD_LOST_SAMPLES) {
            vt_record_fixed(record, &lost, sizeof(lost));
            samples->lost += lost.count;
        }

        g_autoptr(vt_site) site =
            record->kind == VT_RECORD_SITE ? vt_site_read(record, &fixed) : NULL;
        const struct vt_file *file = site ? vt_model_file(model, fixed.file) : NULL;

        if (file)
            add_site(samples, fixed.id, file, g_steal_pointer(&site));
    }
    return samples;
}

void vt_samples_free(struct vt_samples *samples)
{
    vt_pairing_free(samples->pairing);
    g_hash_table_unref(samples->by_place);
    g_hash_table_unref(samples->by_id);
    g_ptr_array_unref(samples->entries);
    g_free(samples);
}

static size_t take_inline(struct vt_samples *samples, struct vt_cursor body, struct vt_sample *out)
{
    const struct entry *entry =
        g_hash_table_lookup(samples->by_id, GUINT_TO_POINTER(vt_cursor_varint(&body)));

    out->weight = vt_cursor_varint(&body);
    out->unreadable = vt_cursor_varint(&body);
    out->bytes = body.at;
    out->size = vt_cursor_left(&body);
    out->where = entry ? &entry->recorded : NULL;
    return entry && !body.overrun;
}

static struct vt_site *ptwrite_site(const struct vt_strand *strand, uint64_t file_offset)
{
    const struct vt_routine *routine = strand->context->routine;
    struct vt_site *site = vt_site_new(VT_SITE_INSIDE, file_offset);
    struct vt_field field = {
        .scope = g_strdup(routine ? vt_routine_name(routine) : ""),
        .name = g_strdup_printf("ptwrite+0x%" PRIx64, file_offset - (routine ? routine->entry : 0)),
        .type = VT_FIELD_UNSIGNED,
        .bit_size = 64,
    };

    site->requested = true;
    g_array_append_val(site->fields, field);
    return site;
}

static size_t take_ptwrite(struct vt_samples *samples, const struct vt_strand *strand,
                           const struct vt_flow_event *event, struct vt_sample *out)
{
    struct entry *entry = first_at(samples, event->file, event->offset);

    while (entry && entry->id)
        entry = entry->next_here;
    if (!entry)
        entry = add_site(samples, 0, event->file, ptwrite_site(strand, event->offset));
    samples->written = event->value;
    *out = (struct vt_sample){&entry->recorded, 1, 0, (const uint8_t *)&samples->written, 8};
    return 1;
}

/* A uprobe also fires when a function loops to its start. It may lie after one `endbr64`. */
static bool is_second_entry(const struct entry *entry, const struct vt_strand *strand)
{
    return entry->recorded.site->kind == VT_SITE_ENTRY && strand->frame &&
           strand->cost.instructions - strand->frame->start.instructions > 1;
}

static size_t take_hits(struct vt_samples *samples, const struct vt_strand *strand,
                        const struct vt_flow_event *event, struct vt_sample *out)
{
    struct vt_trap trap = {strand->tid, 0, event->since_ns, event->earliest_ns, event->latest_ns};
    size_t count = 0;

    for (struct entry *entry = first_at(samples, event->file, event->offset); entry;
         entry = entry->next_here) {
        trap.site = entry->id;

        const struct vt_hit *hit = vt_pairing_trap(samples->pairing, &trap);

        if (hit && !event->hidden && !is_second_entry(entry, strand) &&
            count < VT_MAX_SAMPLES_AT_EVENT)
            out[count++] = hit_sample(entry, hit);
    }
    return count;
}

size_t vt_samples_take(struct vt_samples *samples, const struct vt_strand *strand,
                       const struct vt_flow_event *event,
                       struct vt_sample out[VT_MAX_SAMPLES_AT_EVENT])
{
    if (event->kind == VT_EVENT_SAMPLE)
        return take_inline(samples, event->body, out);
    if (event->kind == VT_FLOW_EVENT_PTWRITE && event->file)
        return take_ptwrite(samples, strand, event, out);
    if (event->kind != VT_FLOW_EVENT_TRAP)
        return 0;
    if (!event->file)
        vt_samples_cut(samples, strand);
    return take_hits(samples, strand, event, out);
}

void vt_samples_cut(struct vt_samples *samples, const struct vt_strand *strand)
{
    vt_pairing_cut(samples->pairing, strand->tid);
}

void vt_samples_on_unplaced(struct vt_samples *samples, vt_unplaced_fn *unplaced, void *data)
{
    samples->unplaced = unplaced;
    samples->unplaced_data = data;
}

uint64_t vt_samples_finish(struct vt_samples *samples)
{
    vt_pairing_finish(samples->pairing);
    return samples->lost;
}

const GPtrArray *vt_samples_sites(const struct vt_samples *samples)
{
    return samples->entries;
}
