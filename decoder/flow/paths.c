#include "decoder/flow/paths.h"

#include "decoder/flow/loops.h"
#include "decoder/flow/route.h"
#include "decoder/space.h"

struct vt_trail {
    /* What makes it distinct. */
    const struct vt_trail *before; /* its earlier ranges, or one of the empty trails */
    uint64_t start;                /* of its last range, */
    uint64_t end;
    const struct vt_file *file;

    const struct vt_block *block; /* which ends in this block */
    uint32_t instructions;
    uint8_t past;    /* after so many of its instructions */
    uint8_t kind;    /* enum vt_path_start */
    uint8_t listed;  /* the trails that start with @child */
    uint32_t number; /* 0 until it needs one */

    /* Most trails are walked once, so their first few successors need no table. */
    struct vt_trail *child;
    struct vt_trail *sibling;
    struct vt_turn *first_turn;
    struct vt_path *returned;
};

#define MAX_LISTED 3
#define TRAIL_KEY_WORDS (offsetof(struct vt_trail, block) / 8)

static uint32_t number_of(struct vt_paths *paths, const struct vt_trail *trail)
{
    if (!trail->number) {
        ((struct vt_trail *)trail)->number = paths->numbered->len;
        g_ptr_array_add(paths->numbered, (void *)trail);
    }
    return trail->number;
}

static struct vt_trail *trail_numbered(const struct vt_paths *paths, uint32_t number)
{
    return paths->numbered->pdata[number];
}

void vt_paths_init(struct vt_paths *paths, struct vt_scout *scout)
{
    *paths = (struct vt_paths){
        .scout = scout,
        .recent_turns =
            g_aligned_alloc0(1 << VT_RECENT_TURN_BITS, sizeof(struct vt_recent_turn), 64),
        .numbered = g_ptr_array_new(),
        .paths = g_ptr_array_new(),
        .loops = g_ptr_array_new(),
        .laps = g_array_new(FALSE, FALSE, sizeof(struct vt_lap)),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(paths->empty); i++)
        paths->empty[i] =
            vt_arena_copy(&paths->arena, &(struct vt_trail){.kind = i}, sizeof(struct vt_trail));
    g_ptr_array_set_size(paths->numbered, VT_TRAIL_FRESH);
    number_of(paths, vt_arena_alloc(&paths->arena, sizeof(struct vt_trail)));
}

void vt_paths_clear(struct vt_paths *paths)
{
    for (guint i = 0; i < paths->loops->len; i++)
        vt_loop_clear(paths->loops->pdata[i]);
    g_ptr_array_unref(paths->numbered);
    g_ptr_array_unref(paths->paths);
    g_ptr_array_unref(paths->loops);
    g_array_unref(paths->laps);
    g_aligned_free(paths->recent_turns);
    vt_dict_clear(&paths->trails);
    vt_dict_clear(&paths->legs);
    vt_dict_clear(&paths->turns);
    vt_dict_clear(&paths->loops_by_header);
    vt_dict_clear(&paths->trips);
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

    *path = (struct vt_path){trail->block->routine, ranges,      count,
                             trail->instructions,   trail->kind, end};
    for (; trail->before; trail = trail->before)
        ranges[--count] = (struct vt_range){trail->file, trail->start, trail->end,
                                            vt_block_info(trail->block)->isa};
    g_ptr_array_add(paths->paths, path);
    return path;
}

struct vt_path *vt_paths_end(struct vt_paths *paths, uint32_t number, enum vt_path_end end)
{
    struct vt_trail *trail = trail_numbered(paths, number);

    if (!trail->before)
        return NULL;
    if (end == VT_PATH_CUT)
        return vt_dict_get(&paths->turns, trail, 0)
                   ?: vt_dict_put(&paths->turns, trail, 0, make_path(paths, trail, end));
    if (!trail->returned)
        trail->returned = make_path(paths, trail, end);
    return trail->returned;
}

static struct vt_path *end_at_header(struct vt_paths *paths, const struct vt_trail *trail,
                                     const struct vt_file *file, uint64_t header)
{
    struct vt_loop *loop = vt_dict_get(&paths->loops_by_header, trail->block->routine, header);

    if (!loop) {
        loop = vt_arena_copy(&paths->arena, &(struct vt_loop){trail->block->routine, file, header},
                             sizeof(*loop));
        g_ptr_array_add(paths->loops,
                        vt_dict_put(&paths->loops_by_header, trail->block->routine, header, loop));
    }

    struct vt_path *path = vt_dict_get(&paths->turns, trail, loop);

    if (!path) {
        path =
            vt_dict_put(&paths->turns, trail, loop, make_path(paths, trail, VT_PATH_TO_BACK_EDGE));
        path->loop = loop;
        path->enters_loop = vt_path_reaches(path, header);
    }
    return path;
}

static void add_lap(struct vt_paths *paths, struct vt_path *path)
{
    GArray *laps = paths->laps;

    if (laps->len && g_array_index(laps, struct vt_lap, laps->len - 1).path == path)
        g_array_index(laps, struct vt_lap, laps->len - 1).repeats++;
    else
        g_array_append_vals(laps, &(struct vt_lap){path, 1}, 1);
}

/* While blocks are added, a trail is a copy. It is interned only when its last range is done. */
static const struct vt_trail *intern(struct vt_paths *paths, const struct vt_trail *open)
{
    struct vt_trail *before = (struct vt_trail *)open->before;
    struct vt_trail *trail = before->child;
    struct vt_trail *sibling = NULL;
    bool made = true;

    for (; trail; trail = trail->sibling)
        if (trail->end == open->end && trail->start == open->start && trail->file == open->file)
            return trail;
    if (before->listed < MAX_LISTED) {
        sibling = before->child;
        before->child = trail = vt_arena_alloc(&paths->arena, sizeof(*trail));
        before->listed++;
    } else {
        trail =
            vt_intern(&paths->trails, &paths->arena, open, TRAIL_KEY_WORDS, sizeof(*open), &made);
    }
    if (made)
        *trail = (struct vt_trail){before,     open->start, open->end,
                                   open->file, open->block, open->instructions,
                                   open->past, open->kind,  .sibling = sibling};
    return trail;
}

enum edge {
    UNKNOWN,
    FORWARD,
    BACK
};

/* What kind of edge leads from the end of @open to @offset; UNKNOWN if none can. */
static enum edge classify(const struct vt_trail *open, uint64_t offset)
{
    const struct vt_block *block = open->block;
    bool whole = open->past == block->instructions;
    enum vt_insn_kind kind = whole ? block->kind : VT_INSN_PLAIN;
    bool taken = (kind == VT_INSN_JUMP || kind == VT_INSN_BRANCH) && offset == block->target;
    bool goes_anywhere = kind == VT_INSN_INDIRECT_JUMP || vt_file_is_bytecodes(block->file);
    uint8_t unshared = UNKNOWN;
    uint8_t *edge = whole && !goes_anywhere ? &vt_block_info(block)->leaves[taken] : &unshared;

    if (!taken && !goes_anywhere && (offset != open->end || kind == VT_INSN_JUMP))
        return UNKNOWN;
    if (*edge == UNKNOWN)
        *edge = vt_graph_add(vt_info(block->routine)->graph,
                             open->end - block->sizes[open->past - 1], kind, offset)
                    ? BACK
                    : FORWARD;
    return *edge;
}

/* Control comes to @offset in @block. Afterwards the last range of @open ends just before it. */
static void arrive(struct vt_paths *paths, struct vt_trail *open, const struct vt_block *block,
                   uint64_t offset)
{
    const struct vt_routine *routine = block->routine;
    enum edge edge = open->before ? classify(open, offset) : UNKNOWN;
    const struct vt_trail *before;

    if (edge == FORWARD && open->end == offset && open->file == block->file)
        return;
    if (edge == FORWARD) {
        before = intern(paths, open);
    } else if (edge == BACK) {
        add_lap(paths, end_at_header(paths, intern(paths, open), block->file, offset));
        before = paths->empty[VT_PATH_FROM_HEADER];
    } else {
        bool entered = !open->before && (offset == routine->entry || vt_info(routine)->shapeless ||
                                         (routine->method && !vt_file_is_bytecodes(block->file)));

        if (open->before)
            add_lap(paths, vt_paths_end(paths, number_of(paths, intern(paths, open)), VT_PATH_CUT));
        if (!vt_info(routine)->graph)
            vt_info(routine)->graph = vt_graph_new();
        if (!entered && !routine->method)
            vt_route_from_entry(paths->scout, block, offset);
        before = paths->empty[entered ? VT_PATH_FROM_ENTRY : VT_PATH_FROM_MIDDLE];
    }
    *open = (struct vt_trail){before,
                              offset,
                              offset,
                              block->file,
                              .instructions = before->instructions,
                              .kind = before->kind};
}

static void add_block(struct vt_paths *paths, struct vt_trail *open, const struct vt_block *block,
                      unsigned first, unsigned past)
{
    struct vt_block_info *info = vt_block_info(block);
    uint64_t offset = vt_block_offset(block, first);
    bool whole = past - first == block->instructions;
    bool straight = whole;

    for (unsigned from = first, to; from < past; from = to) {
        arrive(paths, open, block, offset);
        straight &= from == first || open->start != offset;
        to = info->straight ? past : from + 1;
        offset = info->straight && whole ? offset + block->size : vt_block_offset(block, to);
        open->end = offset;
        open->block = block;
        open->past = to;
        open->instructions += to - from;
    }
    info->straight |= straight;
}

uint32_t vt_paths_extend(struct vt_paths *paths, uint32_t trail, const struct vt_block *block,
                         unsigned first, unsigned past)
{
    struct vt_trail open = *trail_numbered(paths, trail);

    g_array_set_size(paths->laps, 0);
    add_block(paths, &open, block, first, past);
    return number_of(paths, intern(paths, &open));
}

/* Returns how many tours the @count @laps make, and stores them unless @tours is NULL. */
static uint32_t make_tours(const struct vt_lap *laps, uint32_t count, struct vt_tour *tours)
{
    const struct vt_loop *last = NULL;
    uint32_t made = 0;

    for (uint32_t i = 0; i < count; i++) {
        struct vt_tour tour = vt_tour_of(&laps[i]);
        bool goes_on = tour.loop == last && !tour.enters;

        if (!tour.loop)
            continue;
        if (tours && goes_on)
            tours[made - 1].back_edges += tour.back_edges;
        else if (tours)
            tours[made] = tour;
        made += !goes_on;
        last = tour.loop;
    }
    return made;
}

static struct vt_turn *learn(struct vt_paths *paths, struct vt_trail *trail,
                             const struct vt_leg *leg)
{
    struct vt_trail open = *trail;
    GArray *laps = g_array_set_size(paths->laps, 0);

    for (size_t i = 0; i < leg->count; i++)
        add_block(paths, &open, leg->blocks[i], 0, leg->blocks[i]->instructions);

    const struct vt_lap *list = (const struct vt_lap *)laps->data;
    uint32_t tour_count = make_tours(list, laps->len, NULL);
    struct vt_turn *turn =
        vt_arena_alloc(&paths->arena, sizeof(*turn) + tour_count * sizeof(*turn->tours));

    *turn = (struct vt_turn){paths->newest_turn,
                             leg,
                             number_of(paths, intern(paths, &open)),
                             vt_arena_copy(&paths->arena, list, laps->len * sizeof(*list)),
                             .lap_count = laps->len,
                             .tour_count = tour_count};
    make_tours(list, laps->len, turn->tours);
    if (trail->first_turn)
        vt_dict_put(&paths->turns, trail, leg, turn);
    else
        trail->first_turn = turn;
    return paths->newest_turn = turn;
}

struct vt_turn *vt_paths_turn(struct vt_paths *paths, uint32_t number, const struct vt_leg *leg)
{
    struct vt_trail *trail = trail_numbered(paths, number);

    if (trail->first_turn && trail->first_turn->leg == leg)
        return trail->first_turn;
    return (trail->first_turn ? vt_dict_get(&paths->turns, trail, leg) : NULL)
               ?: learn(paths, trail, leg);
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

    for (const struct vt_turn *turn = paths->newest_turn; turn; turn = turn->older) {
        for (uint32_t i = 0; i < turn->lap_count; i++)
            turn->laps[i].path->count += (turn->hits[0] + turn->hits[1]) * turn->laps[i].repeats;
        if (turn->hits[1])
            vt_paths_end(paths, turn->next, VT_PATH_TO_RETURN)->count += turn->hits[1];
    }
    for (guint i = 0; i < paths->paths->len; i++) {
        struct vt_path *path = paths->paths->pdata[i];

        path->count = vt_count_of(path->count);
        if (path->count)
            paths->paths->pdata[kept++] = path;
    }
    vt_dict_clear(&paths->trails);
    vt_dict_clear(&paths->legs);
    vt_dict_clear(&paths->turns);
    g_ptr_array_set_size(paths->paths, kept);
    g_ptr_array_sort(paths->paths, compare_paths);
}
