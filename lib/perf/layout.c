#include "lib/perf/layout.h"

#define SAMPLE_ID_FIELDS                                                                           \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define BRANCH_ENTRY_WORDS 3
#define BRANCH_COUNTERS (1 << 19) /* PERF_SAMPLE_BRANCH_COUNTERS, since Linux 6.8 */

void vt_perf_layouts_init(struct vt_perf_layouts *layouts)
{
    layouts->attrs = g_ptr_array_new_with_free_func(g_free);
    layouts->by_id = g_hash_table_new(NULL, NULL);
}

void vt_perf_layouts_clear(struct vt_perf_layouts *layouts)
{
    g_ptr_array_unref(layouts->attrs);
    g_hash_table_unref(layouts->by_id);
}

void vt_perf_layouts_add(struct vt_perf_layouts *layouts, const struct perf_event_attr *attr,
                         const uint64_t *ids, size_t count)
{
    struct perf_event_attr *copy = g_memdup2(attr, sizeof(*attr));

    g_ptr_array_add(layouts->attrs, copy);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(layouts->by_id, GSIZE_TO_POINTER(ids[i]), copy);
}

static unsigned count_bits(uint64_t bits)
{
    return __builtin_popcountll(bits);
}

static void skip_words(struct vt_cursor *cursor, uint64_t count)
{
    vt_cursor_take(cursor, MIN(count, UINT32_MAX) * 8);
}

/* Events that differ in layout must all ask for an IDENTIFIER, whose place is fixed. */
static const struct perf_event_attr *find_attr(const struct vt_perf_layouts *layouts,
                                               struct vt_cursor body, bool is_sample)
{
    static const struct perf_event_attr bare;
    const struct perf_event_attr *first = layouts->attrs->len ? layouts->attrs->pdata[0] : &bare;

    if (!(first->sample_type & PERF_SAMPLE_IDENTIFIER) || vt_cursor_left(&body) < 8)
        return first;
    if (!is_sample)
        body.at = body.end - 8;
    return g_hash_table_lookup(layouts->by_id, GSIZE_TO_POINTER(vt_cursor_uint(&body, 8))) ?: first;
}

/* Reads from TID to CPU, which a sample and a sample_id have in the same order. */
static void read_identity(struct vt_cursor *cursor, uint64_t type, struct vt_perf_origin *origin)
{
    *origin = (struct vt_perf_origin){.cpu = -1};
    if (type & PERF_SAMPLE_TID) {
        origin->pid = vt_cursor_uint(cursor, 4);
        origin->tid = vt_cursor_uint(cursor, 4);
    }
    if (type & PERF_SAMPLE_TIME)
        origin->time = vt_cursor_uint(cursor, 8);
    skip_words(cursor,
               count_bits(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    if (type & PERF_SAMPLE_CPU)
        origin->cpu = (int32_t)vt_cursor_uint(cursor, 8);
}

bool vt_perf_read_origin(const struct vt_perf_layouts *layouts, struct vt_cursor *body,
                         struct vt_perf_origin *origin)
{
    const struct perf_event_attr *attr = find_attr(layouts, *body, false);
    uint64_t type = attr->sample_id_all ? attr->sample_type & SAMPLE_ID_FIELDS : 0;
    size_t size = count_bits(type) * 8;

    if (size > vt_cursor_left(body))
        return false;
    body->end -= size;

    struct vt_cursor sample_id = vt_cursor(body->end, size);

    read_identity(&sample_id, type, origin);
    return true;
}

static void skip_counts(struct vt_cursor *sample, uint64_t format)
{
    uint64_t members = format & PERF_FORMAT_GROUP ? vt_cursor_uint(sample, 8) : 1;

    skip_words(sample, count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                            PERF_FORMAT_TOTAL_TIME_RUNNING)));
    skip_words(sample, members * (1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void skip_branches(struct vt_cursor *sample, uint64_t type)
{
    uint64_t count = vt_cursor_uint(sample, 8);

    skip_words(sample, count_bits(type & PERF_SAMPLE_BRANCH_HW_INDEX));
    skip_words(sample, count * (BRANCH_ENTRY_WORDS + count_bits(type & BRANCH_COUNTERS)));
}

static void skip_registers(struct vt_cursor *sample, uint64_t mask)
{
    if (vt_cursor_uint(sample, 8) != PERF_SAMPLE_REGS_ABI_NONE)
        skip_words(sample, count_bits(mask));
}

/* Skips from PERIOD to just before AUX, in the order of the kernel's perf_output_sample(). */
static void skip_to_trace(struct vt_cursor *sample, const struct perf_event_attr *attr)
{
    uint64_t type = attr->sample_type;

    skip_words(sample, count_bits(type & PERF_SAMPLE_PERIOD));
    if (type & PERF_SAMPLE_READ)
        skip_counts(sample, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        skip_words(sample, vt_cursor_uint(sample, 8));
    if (type & PERF_SAMPLE_RAW)
        vt_cursor_take(sample, vt_cursor_uint(sample, 4));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(sample, attr->branch_sample_type);
    if (type & PERF_SAMPLE_REGS_USER)
        skip_registers(sample, attr->sample_regs_user);
    if (type & PERF_SAMPLE_STACK_USER) {
        uint64_t size = vt_cursor_uint(sample, 8);

        vt_cursor_take(sample, size);
        skip_words(sample, size != 0);
    }
    skip_words(sample, count_bits(type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |
                                          PERF_SAMPLE_TRANSACTION)));
    if (type & PERF_SAMPLE_REGS_INTR)
        skip_registers(sample, attr->sample_regs_intr);
    skip_words(sample,
               count_bits(type & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
                                  PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)));
}

bool vt_perf_read_sample(const struct vt_perf_layouts *layouts, struct vt_cursor body,
                         struct vt_perf_origin *origin, struct vt_cursor *trace)
{
    const struct perf_event_attr *attr = find_attr(layouts, body, true);

    *trace = vt_cursor(body.end, 0);
    skip_words(&body, count_bits(attr->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP)));
    read_identity(&body, attr->sample_type, origin);
    if (attr->sample_type & PERF_SAMPLE_AUX) {
        skip_to_trace(&body, attr);
        *trace = vt_cursor_slice(&body, vt_cursor_uint(&body, 8));
    }
    return !body.overrun;
}
