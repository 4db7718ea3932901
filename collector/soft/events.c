#include "collector/soft/events.h"

#include "collector/soft/sites.h"

/* How many calls that never returned may lie above the one that a sample belongs to. */
#define MAX_ABANDONED 16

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
    GByteArray *spare;     /* for the next piece's events */
};

struct sample {
    struct vt_unfinished place;
    uint64_t previous_instruction; /* that of the event before it */
    const uint8_t *bytes;
    const uint8_t *end; /* of its event */
    struct vt_soft_site *site;
    uint64_t weight;
    uint64_t unreadable;
    bool dropped;
    struct sample *earlier; /* the spare before it in the same call */
};

/* A call whose entry has been seen, and its latest spare. */
struct call {
    const struct sample *entry;
    struct sample *spares;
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

    *finisher = (struct vt_finisher){
        session, g_hash_table_new_full(NULL, NULL, NULL, costliest_free), g_byte_array_new()};
    return finisher;
}

void vt_finisher_free(struct vt_finisher *finisher)
{
    g_hash_table_unref(finisher->functions);
    g_byte_array_unref(finisher->spare);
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

    bool long_path = join_leaders(&costliest->by_instructions,
                                  exit->place.instruction - entry->place.instruction, places);

    return join_leaders(&costliest->by_time, exit->place.time_ns - entry->place.time_ns, places) ||
           long_path;
}

static struct sample read_sample(const GByteArray *raw, struct vt_unfinished place)
{
    struct vt_cursor events = vt_cursor(raw->data + place.offset, raw->len - place.offset);
    struct vt_event event = {0};

    vt_event_next(&events, &event);

    struct sample sample = {place, place.instruction - event.instruction, .end = events.at,
                            .site = (void *)vt_cursor_varint(&event.body)};

    sample.weight = vt_cursor_varint(&event.body);
    sample.unreadable = vt_cursor_varint(&event.body);
    sample.bytes = event.body.at;
    return sample;
}

/* The innermost open call of @function, which then comes last in @open; or NULL. */
static struct call *find_call(GArray *open, const struct vt_function *function)
{
    for (guint i = open->len; i-- && open->len - i <= MAX_ABANDONED;) {
        if (g_array_index(open, struct call, i).entry->site->function == function)
            return &g_array_index(g_array_set_size(open, i + 1), struct call, i);
    }
    return NULL;
}

/* A site in a loop has one spare in each call. */
static void add_spare(struct call *call, struct sample *sample)
{
    for (const struct sample *spare = call->spares; spare; spare = spare->earlier)
        sample->dropped |= spare->site == sample->site;
    if (!sample->dropped) {
        sample->earlier = call->spares;
        call->spares = sample;
    }
}

/*
 * An entry and the return that follows it give the cost of a call. A call of which the piece has
 * only one end keeps its spares.
 */
static void drop_cheap_spares(struct vt_finisher *finisher, struct sample *samples, size_t count)
{
    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(struct call));
    struct call unseen = {0};

    for (struct sample *sample = samples; sample < samples + count; sample++) {
        const struct vt_soft_site *site = sample->site;

        if (!site->paired)
            continue;
        if (site->kind == VT_SITE_ENTRY)
            g_array_append_vals(open, &(struct call){sample}, 1);

        struct call *call = find_call(open, site->function);

        if (!sample->weight)
            add_spare(call ?: &unseen, sample);
        if (!call || site->kind != VT_SITE_RETURN)
            continue;
        if (!is_costly(finisher, call->entry, sample))
            for (struct sample *spare = call->spares; spare; spare = spare->earlier)
                spare->dropped = true;
        g_array_set_size(open, open->len - 1);
    }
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
                       struct sample *sample)
{
    struct vt_soft_site *site = sample->site;
    const struct vt_plan *plan = site->plan ?: vt_site_describe(site, finisher->session);
    struct vt_snapshot snapshot;
    uint8_t values[VT_PLAN_MAX_BYTES];

    if (!plan || !site->id || sample->dropped)
        return false;
    if (!site->plan) {
        memcpy(&snapshot, sample->bytes, sizeof(snapshot));
        memset(values, 0, plan->sample_size);
        sample->unreadable =
            vt_capture(plan, (struct vt_capture_hooks){snapshot_register, snapshot_memory},
                       &snapshot, 0, values);
    }
    vt_event_put(out, VT_EVENT_SAMPLE, sample->place.instruction,
                 (uint64_t[]){site->id, sample->weight, sample->unreadable}, 3,
                 site->plan ? sample->bytes : values, plan->sample_size);
    return true;
}

/* Only the first of @events, which follow one at @after, changes: that one may have been dropped.
 */
static void copy_events(struct vt_event_writer *out, struct vt_cursor events, uint64_t after,
                        uint64_t last_instruction)
{
    struct vt_event first = {.instruction = after};

    if (!vt_event_next(&events, &first))
        return;
    vt_event_put(out, first.kind, first.instruction, NULL, 0, first.body.at,
                 vt_cursor_left(&first.body));
    g_byte_array_append(out->bytes, events.at, vt_cursor_left(&events));
    out->instruction = last_instruction;
}

void vt_finisher_run(struct vt_finisher *finisher, struct vt_piece *piece)
{
    g_autoptr(GArray) places = g_steal_pointer(&piece->unfinished);
    GByteArray *raw = piece->events.bytes;
    g_autofree struct sample *samples = g_new(struct sample, places->len);
    uint64_t instruction = 0, last_instruction = piece->events.instruction;
    const uint8_t *rest = raw->data;

    for (guint i = 0; i < places->len; i++)
        samples[i] = read_sample(raw, g_array_index(places, struct vt_unfinished, i));
    drop_cheap_spares(finisher, samples, places->len);
    piece->events = (struct vt_event_writer){g_byte_array_set_size(finisher->spare, 0)};
    finisher->spare = raw;
    for (struct sample *sample = samples; sample < samples + places->len; sample++) {
        copy_events(&piece->events, vt_cursor(rest, raw->data + sample->place.offset - rest),
                    instruction, sample->previous_instruction);
        piece->samples += put_sample(finisher, &piece->events, sample);
        instruction = sample->place.instruction;
        rest = sample->end;
    }
    copy_events(&piece->events, vt_cursor(rest, raw->data + raw->len - rest), instruction,
                last_instruction);
}
