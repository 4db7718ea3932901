#include "collector/soft/events.h"

#include "collector/soft/sites.h"

/* The highest costs so far, of one function by one measure, lowest first. */
struct leaders {
    GSequence *costs;
    uint64_t to_beat;
};

struct costliest {
    struct leaders by_instructions, by_time;
};

struct vt_finisher {
    struct vt_session *session;
    GHashTable *functions; /* from struct vt_function to struct costliest */
};

/* Where an event starts among the piece's, and what it says. */
struct sample {
    guint index;
    struct vt_soft_site *site;
    uint64_t weight;
    uint64_t unreadable;
    uint64_t instruction;
    uint64_t time_ns;
};

static void costliest_free(void *data)
{
    struct costliest *costliest = data;

    g_sequence_free(costliest->by_instructions.costs);
    g_sequence_free(costliest->by_time.costs);
    g_free(costliest);
}

struct vt_finisher *vt_finisher_new(struct vt_session *session)
{
    struct vt_finisher *finisher = g_new(struct vt_finisher, 1);

    *finisher =
        (struct vt_finisher){session, g_hash_table_new_full(NULL, NULL, NULL, costliest_free)};
    return finisher;
}

void vt_finisher_free(struct vt_finisher *finisher)
{
    g_hash_table_unref(finisher->functions);
    g_free(finisher);
}

static int compare_costs(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return (a > b) - (a < b);
}

static bool join_leaders(struct leaders *leaders, uint64_t cost, uint64_t places)
{
    if (cost <= leaders->to_beat)
        return false;
    g_sequence_insert_sorted(leaders->costs, (void *)cost, compare_costs, NULL);
    if ((uint64_t)g_sequence_get_length(leaders->costs) > places) {
        g_sequence_remove(g_sequence_get_begin_iter(leaders->costs));
        leaders->to_beat = (uint64_t)g_sequence_get(g_sequence_get_begin_iter(leaders->costs));
    }
    return true;
}

static bool is_costly(struct vt_finisher *finisher, const struct sample *entry,
                      const struct sample *exit)
{
    struct costliest *costliest = g_hash_table_lookup(finisher->functions, entry->site->function);
    uint64_t places = finisher->session->options->keep_slowest;

    if (!costliest) {
        costliest = g_new(struct costliest, 1);
        *costliest = (struct costliest){{g_sequence_new(NULL)}, {g_sequence_new(NULL)}};
        g_hash_table_insert(finisher->functions, (void *)entry->site->function, costliest);
    }

    bool long_path =
        join_leaders(&costliest->by_instructions, exit->instruction - entry->instruction, places);

    return join_leaders(&costliest->by_time, exit->time_ns - entry->time_ns, places) || long_path;
}

static struct sample read_sample(struct vt_event *event)
{
    struct sample sample = {.site = (void *)vt_cursor_varint(&event->body),
                            .instruction = event->instruction};

    sample.weight = vt_cursor_varint(&event->body);
    sample.unreadable = vt_cursor_varint(&event->body);
    return sample;
}

/* A spare goes together with the time just before it. */
static void drop_if_spare(GArray *dropped, const struct sample *sample)
{
    if (!sample->weight)
        g_array_index(dropped, bool, sample->index) =
            g_array_index(dropped, bool, sample->index - 1) = true;
}

/*
 * An entry and the return that follows it give the cost of a call. One whose return is not seen in
 * the same piece is kept.
 */
static GArray *find_cheap_spares(struct vt_finisher *finisher, struct vt_cursor events)
{
    GArray *dropped = g_array_new(FALSE, TRUE, sizeof(bool));
    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(struct sample));
    struct vt_event event = {0};
    uint64_t time_ns = 0;

    for (guint index = 0; vt_event_next(&events, &event); index++) {
        g_array_set_size(dropped, index + 1);
        if (event.kind == VT_EVENT_TIME)
            time_ns = vt_cursor_varint(&event.body);
        if (event.kind != VT_EVENT_UNFINISHED)
            continue;

        struct sample sample = read_sample(&event);
        const struct sample *entry =
            open->len ? &g_array_index(open, struct sample, open->len - 1) : NULL;

        sample.index = index;
        sample.time_ns = time_ns;
        if (sample.site->probe.spares && sample.site->kind == VT_SITE_ENTRY) {
            g_array_append_val(open, sample);
        } else if (sample.site->probe.spares && entry &&
                   entry->site->function == sample.site->function) {
            if (!is_costly(finisher, entry, &sample)) {
                drop_if_spare(dropped, entry);
                drop_if_spare(dropped, &sample);
            }
            g_array_set_size(open, open->len - 1);
        }
    }
    return dropped;
}

static bool snapshot_register(void *thread, unsigned number, uint64_t *value)
{
    const struct vt_snapshot *snapshot = thread;

    if (number < G_N_ELEMENTS(snapshot->general))
        *value = snapshot->general[number];
    else if (number - VT_XMM0 < G_N_ELEMENTS(snapshot->vector))
        *value = snapshot->vector[number - VT_XMM0];
    else
        return false;
    return true;
}

static bool snapshot_memory(void *thread, uint64_t address, void *out, unsigned size,
                            G_GNUC_UNUSED bool string)
{
    const struct vt_snapshot *snapshot = thread;
    uint64_t top = snapshot->general[VT_RSP];
    struct vt_cursor stack =
        vt_cursor(snapshot->stack, MIN(snapshot->stack_size, sizeof(snapshot->stack)));

    return vt_cursor_take(&stack, address - top) && vt_cursor_read(&stack, out, size);
}

/* Of a snapshot, it keeps only the parts that DWARF says are values. */
static bool put_sample(struct vt_finisher *finisher, struct vt_event_writer *out,
                       struct vt_event *event)
{
    struct sample sample = read_sample(event);
    const struct vt_plan *plan =
        sample.site->plan ?: vt_site_describe(sample.site, finisher->session);
    struct vt_snapshot snapshot;
    uint8_t values[VT_PLAN_MAX_BYTES];

    if (!plan)
        return false;
    if (!sample.site->plan) {
        vt_cursor_read(&event->body, &snapshot, sizeof(snapshot));
        memset(values, 0, plan->sample_size);
        sample.unreadable =
            vt_capture(plan, (struct vt_capture_hooks){snapshot_register, snapshot_memory},
                       &snapshot, 0, values);
    }
    vt_event_put(out, VT_EVENT_SAMPLE, event->instruction,
                 (uint64_t[]){sample.site->id, sample.weight, sample.unreadable}, 3,
                 sample.site->plan ? event->body.at : values, plan->sample_size);
    return true;
}

void vt_finisher_run(struct vt_finisher *finisher, struct vt_piece *piece)
{
    g_autoptr(GByteArray) raw = piece->events.bytes;
    struct vt_cursor events = vt_cursor(raw->data, raw->len);
    g_autoptr(GArray) dropped = find_cheap_spares(finisher, events);
    struct vt_event event = {0};

    piece->events = (struct vt_event_writer){g_byte_array_new()};
    for (guint index = 0; vt_event_next(&events, &event); index++) {
        bool kept = !g_array_index(dropped, bool, index);

        if (event.kind == VT_EVENT_UNFINISHED)
            piece->samples -= !kept || !put_sample(finisher, &piece->events, &event);
        else if (kept)
            vt_event_put(&piece->events, event.kind, event.instruction, NULL, 0, event.body.at,
                         vt_cursor_left(&event.body));
    }
}
