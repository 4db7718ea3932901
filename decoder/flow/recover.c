#include "decoder/flow/recover.h"

#include "decoder/flow/route.h"

#define HISTORY_BLOCKS (1U << 20)

/* How far the two sides of a gap are compared with the history. */
#define CONTEXT_BLOCKS 256

/* A gap is short up to this many instructions, or if nothing dates it. */
#define SHORT_GAP 512

struct vt_history {
    uint64_t count;
    const struct vt_block *blocks[HISTORY_BLOCKS];
};

struct vt_history *vt_history_new(void)
{
    return g_new0(struct vt_history, 1);
}

void vt_history_free(struct vt_history *history)
{
    g_free(history);
}

uint64_t vt_history_add(struct vt_history *history, const struct vt_block *block)
{
    history->blocks[history->count % HISTORY_BLOCKS] = block;
    return history->count++;
}

static const struct vt_block *recall(const struct vt_history *history, uint64_t index)
{
    return index < history->count && history->count - index <= HISTORY_BLOCKS
               ? history->blocks[index % HISTORY_BLOCKS]
               : NULL;
}

struct hole {
    const struct vt_history *history;
    uint64_t expected; /* instructions, going by the time; 0 if unknown */
    const struct vt_block *after[CONTEXT_BLOCKS];
    unsigned after_count;
    /* The best stretch so far: from @first to before @past, and then part of that block. */
    uint64_t first;
    uint64_t past;
    double score;
};

static void read_after(struct hole *hole, const struct vt_replay *replay)
{
    const uint32_t *end = replay->course->steps + replay->course->step_count;

    for (const uint32_t *id = replay->next_step; id < end && hole->after_count < CONTEXT_BLOCKS;
         id++) {
        const struct vt_step *step = vt_engine_step(replay->engine, *id);

        for (unsigned i = 0; i < step->block_count && hole->after_count < CONTEXT_BLOCKS; i++)
            hole->after[hole->after_count++] = step->blocks[i];
    }
}

static unsigned match_before(const struct vt_history *history, uint64_t index, uint64_t gap)
{
    unsigned length = 0;

    while (length < CONTEXT_BLOCKS && recall(history, index - length - 1) &&
           recall(history, index - length - 1) == recall(history, gap - length - 1))
        length++;
    return length;
}

/* Trace may resume in the middle of a block. */
static unsigned match_after(const struct hole *hole, uint64_t index)
{
    const struct vt_block *block = recall(hole->history, index);
    unsigned length = 1;

    if (block->file != hole->after[0]->file || !vt_block_holds(block, hole->after[0]->offset))
        return 0;
    while (length < hole->after_count &&
           recall(hole->history, index + length) == hole->after[length])
        length++;
    return length;
}

/* Tries each end for a stretch that starts at @first. Returns the blocks that it looked at. */
static uint64_t try_ends(struct hole *hole, uint64_t first, unsigned before)
{
    uint64_t most = hole->expected ? 2 * hole->expected : 16 * SHORT_GAP;
    uint64_t length = 0;
    uint64_t past = first;

    for (const struct vt_block *block; length <= most && (block = recall(hole->history, past));
         past++) {
        unsigned after = match_after(hole, past);
        double fit =
            hole->expected ? (double)MIN(length, hole->expected) / MAX(length, hole->expected) : 1;
        double score = after ? fit * fit * (g_bit_storage(before) + g_bit_storage(after)) : 0;

        if (score > hole->score) {
            hole->score = score;
            hole->first = first;
            hole->past = past;
        }
        length += block->instructions;
    }
    return past - first;
}

static bool fill_from_history(struct vt_replay *replay, uint64_t expected, GPtrArray *blocks)
{
    const uint64_t most_work = HISTORY_BLOCKS / 4;
    const struct vt_history *history = replay->engine->history;
    const struct vt_loss *loss = &replay->runner->loss;
    struct hole hole = {history, expected};
    unsigned longest = 0;
    uint64_t work = 0;

    read_after(&hole, replay);
    for (uint64_t first = history->count; hole.after_count && work < most_work && first-- &&
                                          history->count - first <= HISTORY_BLOCKS;) {
        if (recall(history, first) != loss->from)
            continue;

        unsigned before = match_before(history, first, loss->history_count);

        longest = MAX(longest, before);
        work += before + (before >= longest / 4 ? try_ends(&hole, first, before) : 0);
    }
    if (!hole.score)
        return false;
    for (uint64_t i = hole.first; i < hole.past; i++)
        g_ptr_array_add(blocks, (void *)recall(history, i));
    vt_route_add_head(&replay->engine->scout, recall(history, hole.past), hole.after[0]->offset,
                      blocks);
    return true;
}

/* Where @block lies in the runner's space. */
static uint64_t address_of(const struct vt_runner *runner, const struct vt_block *block,
                           const struct vt_map **last)
{
    const struct vt_space *space = vt_model_space(runner->engine->flow.model, runner->space);
    size_t count = 0;
    const struct vt_map *maps = space ? vt_space_maps(space, &count) : NULL;

    while (count && (!*last || (*last)->file != block->file ||
                     block->offset - (*last)->file_offset >= (*last)->size))
        *last = &maps[--count];
    return *last ? block->offset - (*last)->file_offset + (*last)->address : 0;
}

static void play(struct vt_runner *runner, const GPtrArray *blocks, const struct vt_block *to)
{
    struct vt_engine *engine = runner->engine;
    struct vt_strand strand = runner->strand;
    const struct vt_map *map = NULL;

    runner->strand.quality = VT_QUALITY_INFERRED;
    for (guint i = 0; i < blocks->len; i++) {
        const struct vt_block *block = blocks->pdata[i];
        const struct vt_block *next = i + 1 < blocks->len ? blocks->pdata[i + 1] : to;
        struct vt_run run = {block, .count = block->instructions, .next = next};

        runner->strand.context =
            &vt_tree_child(&engine->tree, engine->tree.root, block->routine, VT_LINK_CALL, false)
                 ->context;
        vt_info(block->routine)->routine.inferred += block->instructions;
        engine->flow.inferred_instructions += block->instructions;
        for (VT_EACH_PROFILE(engine, profile, run)) {
            run.address = address_of(runner, block, &map);
            run.next_address = address_of(runner, next, &map);
            profile->run(profile, &runner->strand, &run);
        }
    }
    runner->strand = strand;
}

/* How many instructions the lost time would hold at the thread's usual speed; 0 if unknown. */
static uint64_t expected_length(const struct vt_replay *replay)
{
    const struct vt_runner *runner = replay->runner;
    const struct vt_cost *cost = &runner->strand.cost;
    uint64_t busy_ns = cost->ns - cost->wait_ns;

    if (!busy_ns || replay->now_ns <= runner->loss.time_ns)
        return 0;
    return CLAMP((double)(replay->now_ns - runner->loss.time_ns) * cost->instructions / busy_ns, 1,
                 1e15);
}

void vt_fill_gap(struct vt_replay *replay, const struct vt_block *to)
{
    struct vt_engine *engine = replay->engine;
    struct vt_runner *runner = replay->runner;
    uint64_t expected = expected_length(replay);
    g_autoptr(GPtrArray) blocks = g_ptr_array_new();

    /* Filters on callers need a stack, and an inferred stretch has none. */
    if (!runner->open || engine->follows_stack)
        return;
    if ((expected <= SHORT_GAP &&
         vt_route_only_way(&engine->scout, runner->loss.from, runner->stack.sites,
                           runner->lost->sites, to, expected ? 2 * expected + 16 : SHORT_GAP,
                           blocks)) ||
        (engine->history && fill_from_history(replay, expected, blocks)))
        play(runner, blocks, to);
}
