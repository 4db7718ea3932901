#include "decoder/flow/paths.h"

#include "decoder/flow/route.h"
#include "decoder/space.h"

struct vt_trail {
    /* What makes it distinct. */
    const struct vt_trail *before; /* its earlier ranges, or one of the empty trails */
    struct vt_range range;
    const struct vt_routine *routine;

    uint64_t last;   /* the offset of its last instruction, */
    uint64_t target; /* and where that may branch to */
    uint32_t instructions;
    uint8_t kind;
    uint8_t start;
    struct vt_path *returned;
    struct vt_path *cut;
};

#define TRAIL_KEY_WORDS (offsetof(struct vt_trail, last) / 8)

void vt_paths_init(struct vt_paths *paths, struct vt_scout *scout)
{
    *paths = (struct vt_paths){
        .scout = scout,
        .paths = g_ptr_array_new(),
        .loops = g_ptr_array_new(),
        .laps = g_array_new(FALSE, FALSE, sizeof(struct vt_lap)),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(paths->empty); i++)
        paths->empty[i] =
            vt_arena_copy(&paths->arena, &(struct vt_trail){.start = i}, sizeof(struct vt_trail));
}

void vt_paths_clear(struct vt_paths *paths)
{
    for (guint i = 0; i < paths->loops->len; i++)
        g_clear_pointer(&((struct vt_loop *)paths->loops->pdata[i])->trips, g_array_unref);
    g_ptr_array_unref(paths->paths);
    g_ptr_array_unref(paths->loops);
    g_array_unref(paths->laps);
    vt_table_clear(&paths->trails);
    vt_table_clear(&paths->legs);
    vt_table_clear(&paths->turns);
    vt_table_clear(&paths->loops_by_header);
    vt_table_clear(&paths->trips);
    vt_arena_clear(&paths->arena);
}

bool vt_path_reaches(const struct vt_path *path, uint64_t header)
{
    if (path->start == VT_PATH_FROM_HEADER && path->ranges[0].start == header)
        return false;
    for (uint32_t i = 0; i < path->range_count; i++)
        if (header >= path->ranges[i].start && header < path->ranges[i].end)
            return true;
    return false;
}

static struct vt_path *make_path(struct vt_paths *paths, const struct vt_trail *trail,
                                 enum vt_path_end end)
{
    struct vt_path *path = vt_arena_alloc(&paths->arena, sizeof(*path));
    uint32_t count = 0;

    for (const struct vt_trail *part = trail; part->before; part = part->before)
        count++;

    struct vt_range *ranges = vt_arena_alloc(&paths->arena, count * sizeof(*ranges));

    *path = (struct vt_path){trail->routine, ranges, count, trail->instructions, trail->start, end};
    for (; trail->before; trail = trail->before)
        ranges[--count] = trail->range;
    g_ptr_array_add(paths->paths, path);
    return path;
}

struct vt_path *vt_paths_end(struct vt_paths *paths, const struct vt_trail *trail,
                             enum vt_path_end end)
{
    struct vt_trail *own = (struct vt_trail *)trail;
    struct vt_path **path = end == VT_PATH_CUT ? &own->cut : &own->returned;

    if (!*path && trail->before)
        *path = make_path(paths, trail, end);
    return *path;
}

static struct vt_path *end_at_header(struct vt_paths *paths, const struct vt_trail *trail,
                                     const struct vt_file *file, uint64_t header)
{
    struct vt_loop *loop = vt_table_get(&paths->loops_by_header, trail->routine, header);

    if (!loop) {
        loop = vt_arena_copy(&paths->arena, &(struct vt_loop){trail->routine, file, header},
                             sizeof(*loop));
        g_ptr_array_add(paths->loops,
                        vt_table_put(&paths->loops_by_header, trail->routine, header, loop));
    }

    struct vt_path *path = vt_table_get(&paths->turns, trail, loop);

    if (!path) {
        path =
            vt_table_put(&paths->turns, trail, loop, make_path(paths, trail, VT_PATH_TO_BACK_EDGE));
        path->loop = loop;
        path->enters_loop = vt_path_reaches(path, header);
    }
    return path;
}

static void add_lap(struct vt_paths *paths, guint first, struct vt_lap lap)
{
    GArray *laps = paths->laps;

    if (laps->len > first && g_array_index(laps, struct vt_lap, laps->len - 1).path == lap.path)
        g_array_index(laps, struct vt_lap, laps->len - 1).repeats += lap.repeats;
    else
        g_array_append_val(laps, lap);
}

/* The turn of the laps from number @first on, which it takes off their stack. */
static struct vt_turn *make_turn(struct vt_paths *paths, guint first, const struct vt_trail *next)
{
    guint count = paths->laps->len - first;
    struct vt_turn *turn =
        vt_arena_alloc(&paths->arena, sizeof(*turn) + count * sizeof(*turn->laps));

    *turn = (struct vt_turn){next, 0, paths->newest_turn, count};
    if (count) {
        memcpy(turn->laps, &g_array_index(paths->laps, struct vt_lap, first),
               count * sizeof(*turn->laps));
        g_array_set_size(paths->laps, first);
        paths->newest_turn = turn;
    }
    return turn;
}

static bool may_follow(const struct vt_trail *trail, uint64_t offset)
{
    switch (trail->kind) {
    case VT_INSN_INDIRECT_JUMP:
        return true;
    case VT_INSN_JUMP:
        return offset == trail->target;
    case VT_INSN_BRANCH:
        return offset == trail->target || offset == trail->range.end;
    default:
        return offset == trail->range.end;
    }
}

/* Control comes to @offset in @block. Returns the trail that goes on from there. */
static const struct vt_trail *arrive(struct vt_paths *paths, const struct vt_trail *trail,
                                     const struct vt_block *block, uint64_t offset, guint first_lap)
{
    if (trail->before && may_follow(trail, offset)) {
        if (!vt_graph_add(vt_info(block->routine)->graph, trail->last, trail->kind, offset))
            return trail;
        add_lap(paths, first_lap,
                (struct vt_lap){end_at_header(paths, trail, block->file, offset), 1});
        return paths->empty[VT_PATH_FROM_HEADER];
    }
    if (trail->before)
        add_lap(paths, first_lap, (struct vt_lap){vt_paths_end(paths, trail, VT_PATH_CUT), 1});
    else if (trail->start != VT_PATH_FROM_MIDDLE || offset == block->routine->entry)
        return paths->empty[VT_PATH_FROM_ENTRY];
    vt_route_from_entry(paths->scout, block, offset);
    return paths->empty[VT_PATH_FROM_MIDDLE];
}

/* Adds instructions @first to before @past of @block, which lie in @range. */
static const struct vt_trail *append(struct vt_paths *paths, const struct vt_trail *trail,
                                     const struct vt_block *block, unsigned first, unsigned past,
                                     struct vt_range range)
{
    struct vt_trail key = {trail, range, block->routine};
    bool made;

    if (trail->before && trail->range.file == range.file && trail->range.end == range.start) {
        key.before = trail->before;
        key.range.start = trail->range.start;
    }

    struct vt_trail *longer =
        vt_intern(&paths->trails, &paths->arena, &key, TRAIL_KEY_WORDS, sizeof(key), &made);

    if (made) {
        longer->last = range.end - block->sizes[past - 1];
        longer->target = block->target;
        longer->instructions = trail->instructions + past - first;
        longer->kind = past == block->instructions ? block->kind : VT_INSN_PLAIN;
        longer->start = trail->start;
    }
    return longer;
}

struct vt_turn *vt_paths_extend(struct vt_paths *paths, const struct vt_trail *trail,
                                const struct vt_block *block, unsigned first, unsigned count)
{
    /* No pointer has these bits, so legs and loops can share the table. */
    uint64_t key = (uintptr_t)block | (uint64_t)first << 48 | (uint64_t)count << 56;
    struct vt_turn *turn = vt_table_get(&paths->turns, trail, key);

    if (turn)
        return turn;

    struct vt_routine_info *routine = vt_info(block->routine);
    struct vt_block_info *info = vt_block_info(block);
    struct vt_range range = {block->file, 0, vt_block_offset(block, first), info->isa};
    const struct vt_trail *next = trail;
    guint first_lap = paths->laps->len;

    if (!routine->graph)
        routine->graph = vt_graph_new();
    for (unsigned from = first, past = first; from < first + count; from = past) {
        range.start = range.end;
        next = arrive(paths, next, block, range.start, first_lap);
        do {
            range.end += block->sizes[past++];
        } while (
            past < first + count &&
            (info->straight || !vt_graph_add(routine->graph, range.end - block->sizes[past - 1],
                                             VT_INSN_PLAIN, range.end)));
        next = append(paths, next, block, from, past, range);
        info->straight |= past - from == block->instructions;
    }
    return vt_table_put(&paths->turns, trail, key, make_turn(paths, first_lap, next));
}

struct vt_leg *vt_paths_leg(struct vt_paths *paths, const struct vt_block *const *blocks,
                            size_t count)
{
    bool made;
    const struct vt_block **copy =
        vt_intern(&paths->legs, &paths->arena, blocks, count,
                  count * sizeof(*blocks) + sizeof(struct vt_leg), &made);
    struct vt_leg *leg = (struct vt_leg *)(copy + count);

    leg->blocks = copy;
    leg->count = count;
    return leg;
}

struct vt_turn *vt_paths_follow(struct vt_paths *paths, const struct vt_trail *trail,
                                struct vt_leg *leg)
{
    struct vt_turn *turn = vt_table_get(&paths->turns, trail, leg);

    if (!turn) {
        const struct vt_trail *next = trail;
        guint first_lap = paths->laps->len;

        for (size_t i = 0; i < leg->count; i++) {
            const struct vt_turn *part =
                vt_paths_extend(paths, next, leg->blocks[i], 0, leg->blocks[i]->instructions);

            for (uint32_t lap = 0; lap < part->lap_count; lap++)
                add_lap(paths, first_lap, part->laps[lap]);
            next = part->next;
        }
        turn = vt_table_put(&paths->turns, trail, leg, make_turn(paths, first_lap, next));
    }
    leg->last_trail = trail;
    return leg->last_turn = turn;
}

static int compare_ranges(const struct vt_range *a, const struct vt_range *b)
{
    return VT_COMPARE(a->start, b->start) ?: VT_COMPARE(a->end, b->end) ?: VT_COMPARE(a->file->index, b->file->index);
}

int vt_path_compare(const struct vt_path *a, const struct vt_path *b)
{
    int order = VT_COMPARE(a->routine->file->index, b->routine->file->index)
                    ?: VT_COMPARE(a->routine->entry, b->routine->entry);

    for (uint32_t i = 0; !order && i < MIN(a->range_count, b->range_count); i++)
        order = compare_ranges(&a->ranges[i], &b->ranges[i]);
    return order ?: VT_COMPARE(a->range_count, b->range_count) ?: VT_COMPARE(a->start, b->start)
                 ?: VT_COMPARE(a->end, b->end) ?: (a->loop ? VT_COMPARE(a->loop->header, b->loop->header) : 0);
}

static int compare_paths(const void *a, const void *b)
{
    return vt_path_compare(*(const struct vt_path *const *)a, *(const struct vt_path *const *)b);
}

void vt_paths_settle(struct vt_paths *paths)
{
    guint kept = 0;

    for (const struct vt_turn *turn = paths->newest_turn; turn; turn = turn->older)
        for (uint32_t i = 0; i < turn->lap_count; i++)
            turn->laps[i].path->count += turn->hits * turn->laps[i].repeats;
    for (guint i = 0; i < paths->paths->len; i++) {
        struct vt_path *path = paths->paths->pdata[i];

        path->count = vt_count_of(path->count);
        if (path->count)
            paths->paths->pdata[kept++] = path;
    }
    g_ptr_array_set_size(paths->paths, kept);
    g_ptr_array_sort(paths->paths, compare_paths);
}
