#include "decoder/flow/loops.h"

#include "decoder/space.h"

/* Long runs share buckets, so that memory does not grow with the length of the trace. */
#define SIGNIFICANT_BITS 12

struct bucket {
    uint64_t units;
    uint64_t back_edges; /* in all, in units */
    uint64_t fewest;
    uint64_t most;
};

static uint64_t rounded(uint64_t count)
{
    unsigned excess =
        count >> SIGNIFICANT_BITS ? 64 - SIGNIFICANT_BITS - __builtin_clzll(count) : 0;

    return count >> excess << excess;
}

void vt_loops_record(struct vt_paths *paths, const struct vt_counter *counter)
{
    uint64_t key = rounded(counter->back_edges);
    struct bucket *bucket = vt_dict_get(&paths->trips, counter->loop, key);

    if (!bucket) {
        bucket = vt_dict_put(&paths->trips, counter->loop, key,
                             vt_arena_alloc(&paths->arena, sizeof(*bucket)));
        bucket->fewest = UINT64_MAX;
    }
    bucket->units += counter->units;
    bucket->back_edges += counter->units * counter->back_edges;
    bucket->fewest = MIN(bucket->fewest, counter->back_edges);
    bucket->most = MAX(bucket->most, counter->back_edges);
}

struct vt_counter *vt_counters_add(struct vt_counters *counters, const struct vt_loop *loop)
{
    if (counters->count == counters->capacity) {
        counters->capacity = 2 * counters->capacity + 2;
        counters->items = g_renew(struct vt_counter, counters->items, counters->capacity);
    }
    counters->items[counters->count] = (struct vt_counter){loop};
    return &counters->items[counters->count++];
}

void vt_loops_close(struct vt_paths *paths, struct vt_counters *counters)
{
    while (counters->count)
        vt_loops_record(paths, &counters->items[--counters->count]);
}

static int compare_loops(const void *a, const void *b)
{
    const struct vt_loop *first = *(const struct vt_loop *const *)a;
    const struct vt_loop *second = *(const struct vt_loop *const *)b;

    return VT_COMPARE(first->routine->index, second->routine->index)
               ?: VT_COMPARE(first->header, second->header);
}

/* The index of the first of the sorted @loops that is not before @offset in @routine. */
static guint first_from(const GPtrArray *loops, const struct vt_routine *routine, uint64_t offset)
{
    const struct vt_loop *key = &(struct vt_loop){routine, NULL, offset};
    guint low = 0;

    for (guint high = loops->len; low < high;) {
        guint middle = (low + high) / 2;

        if (compare_loops(&loops->pdata[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Each time that @path comes to a header and does not end in its back edge is an entry without one.
 */
static void count_passes(struct vt_paths *paths, const struct vt_path *path)
{
    const GPtrArray *loops = paths->loops;

    for (const struct vt_range *range = path->ranges; range < path->ranges + path->range_count;
         range++) {
        for (guint i = first_from(loops, path->routine, range->start); i < loops->len; i++) {
            const struct vt_loop *loop = loops->pdata[i];

            if (loop->routine != path->routine || loop->header >= range->end)
                break;
            if (loop != path->loop && vt_path_reaches(path, loop->header))
                vt_loops_record(paths, &(struct vt_counter){loop, 0, path->count << VT_UNIT_BITS});
        }
    }
}

/* A struct vt_cost for each instruction of each routine that has loops. */
static void cost_instructions(struct vt_paths *paths, const GArray *edges, struct vt_dict *costs)
{
    for (guint i = 0; i < edges->len; i++) {
        const struct vt_edge *edge = &g_array_index(edges, struct vt_edge, i);
        const struct vt_block *block = edge->from;
        guint first = first_from(paths->loops, block->routine, 0);
        uint64_t offset = block->offset;

        if (first == paths->loops->len ||
            ((struct vt_loop *)paths->loops->pdata[first])->routine != block->routine)
            continue;
        for (unsigned j = 0; j < block->instructions; offset += block->sizes[j++]) {
            struct vt_cost *cost = vt_dict_get(costs, block->routine, offset)
                                       ?: vt_dict_put(costs, block->routine, offset,
                                                      vt_arena_alloc(&paths->arena, sizeof(*cost)));
            uint64_t wait_ns = j + 1 == block->instructions ? edge->wait_ns : 0;

            vt_cost_add(cost,
                        (struct vt_cost){edge->count,
                                         (edge->ns - edge->wait_ns) / block->instructions + wait_ns,
                                         wait_ns});
        }
    }
}

/* Returns how many more trips it has than back edges. */
static unsigned measure_body(struct vt_paths *paths, struct vt_loop *loop,
                             const struct vt_dict *costs)
{
    GArray *body = loop->body = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool tests_first = vt_graph_loop(vt_info(loop->routine)->graph, loop->header, body);

    for (guint i = 0; i < body->len; i++) {
        uint64_t offset = g_array_index(body, uint64_t, i);
        const struct vt_cost *cost = vt_dict_get(costs, loop->routine, offset);
        struct vt_loop *inner = vt_dict_get(&paths->loops_by_header, loop->routine, offset);

        if (cost)
            vt_cost_add(&loop->self, *cost);
        if (inner)
            inner->depth++;
    }
    return !tests_first;
}

static void add_bucket(struct vt_loop *loop, uint64_t back_edges, const struct bucket *bucket,
                       unsigned extra)
{
    struct vt_trips trips = {bucket->fewest == bucket->most ? bucket->most : back_edges,
                             vt_count_of(bucket->units)};

    if (!trips.entries)
        return;
    trips.trips = MAX(trips.trips, bucket->fewest) + extra;
    loop->min_trips = MIN(loop->entries ? loop->min_trips : UINT64_MAX, bucket->fewest + extra);
    loop->max_trips = MAX(loop->max_trips, bucket->most + extra);
    loop->entries += trips.entries;
    loop->iterations += vt_count_of(bucket->back_edges) + extra * trips.entries;
    g_array_append_val(loop->trips, trips);
}

void vt_loop_clear(struct vt_loop *loop)
{
    g_clear_pointer(&loop->trips, g_array_unref);
    g_clear_pointer(&loop->body, g_array_unref);
}

void vt_loops_settle(struct vt_paths *paths, const GArray *edges)
{
    GPtrArray *loops = paths->loops;
    g_autofree uint8_t *extras = g_new(uint8_t, loops->len);
    struct vt_dict costs = {0};
    guint kept = 0;

    g_ptr_array_sort(loops, compare_loops);
    for (guint i = 0; i < paths->paths->len; i++)
        count_passes(paths, paths->paths->pdata[i]);
    cost_instructions(paths, edges, &costs);
    for (guint i = 0; i < loops->len; i++) {
        struct vt_loop *loop = loops->pdata[i];

        loop->trips = g_array_new(FALSE, FALSE, sizeof(struct vt_trips));
        extras[i] = measure_body(paths, loop, &costs);
    }
    vt_dict_clear(&costs);
    for (const struct vt_slot *slot = paths->trips.slots;
         slot < paths->trips.slots + paths->trips.size; slot++) {
        struct vt_loop *loop = (struct vt_loop *)slot->a;

        if (slot->value)
            add_bucket(loop, slot->b, slot->value,
                       extras[first_from(loops, loop->routine, loop->header)]);
    }
    for (guint i = 0; i < loops->len; i++) {
        struct vt_loop *loop = loops->pdata[i];

        g_array_sort(loop->trips, vt_compare_keys);
        if (loop->entries)
            loops->pdata[kept++] = loop;
        else
            vt_loop_clear(loop);
    }
    g_ptr_array_set_size(loops, kept);
}
