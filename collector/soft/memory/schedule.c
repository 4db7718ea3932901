#include "collector/soft/memory/schedule.h"

#include "collector/soft/space.h"
#include "lib/base/lock.h"

/* A segment of a window is about 6,000 instructions. Many short ones see phases best. */
#define WINDOW_SEGMENTS 4
#define LONG_WINDOW_SEGMENTS 2048
/* Each lengthens the gaps, so that their number grows as the root of a long run's length. */
#define GAP_INSTRUCTIONS 1000000
#define GAP_GROWTH 1000
#define MAX_GAP_INSTRUCTIONS 100000000
#define SMOOTHING 16
/* With no core to spare, packing and compressing a window hold up a thread too, and its peers. */
#define CROWDED_COST 5
/* The first is long, so that it holds all of a very short program, or thread. */
#define FIRST_WINDOW_SEGMENTS 256
#define THREAD_WINDOW_SEGMENTS 32
#define FIRST_GAP_INSTRUCTIONS 200000

void vt_schedule_init(struct vt_cache *cache, const struct vt_record_options *options)
{
    cache->schedule = g_new(struct vt_schedule, 1);
    *cache->schedule =
        (struct vt_schedule){cache->shared, options->budget_percent ? 1 : g_get_num_processors(),
                             g_get_num_processors(), 1};
    vt_cache_allow(cache, VT_SECOND_DETAILED);
    cache->shared->window_segments = options->memory == VT_MEMORY_FULL ? 0 : WINDOW_SEGMENTS;
    cache->shared->long_window_segments = WINDOW_SEGMENTS;
    cache->shared->gap_instructions = GAP_INSTRUCTIONS;
}

void vt_schedule_count_window(struct vt_schedule *schedule, struct vt_turns *own)
{
    VT_LOCKED(&schedule->lock);
    uint64_t count = ++schedule->windows;

    /* Logs are read in bursts, so one spacing alone says little. */
    if (own->last)
        own->others += ((double)(count - own->last - 1) - own->others) / SMOOTHING;
    own->last = count;
    schedule->own_share += (1 / (1 + own->others) - schedule->own_share) / SMOOTHING;

    double threads = MIN(1 / schedule->own_share, schedule->most_threads);
    bool crowded = threads > schedule->cpus - 0.5;
    double gap =
        threads * (crowded ? CROWDED_COST : 1) * (GAP_INSTRUCTIONS + GAP_GROWTH * (double)count);

    __atomic_store_n(&schedule->shared->long_window_segments,
                     crowded ? WINDOW_SEGMENTS : LONG_WINDOW_SEGMENTS, __ATOMIC_RELAXED);
    __atomic_store_n(&schedule->shared->gap_instructions, MIN(gap, MAX_GAP_INSTRUCTIONS),
                     __ATOMIC_RELAXED);
}

static void switch_window(struct vt_area *area, bool open, uint32_t segments_left)
{
    area->second = open;
    area->segments_left = segments_left;
}

void vt_schedule_enter(const struct vt_cache *cache, const struct vt_slot *slot, bool faulted)
{
    struct vt_area *area = slot->area;
    bool full = !cache->shared->window_segments;
    uint32_t first_length = cache->schedule->begun ? THREAD_WINDOW_SEGMENTS : FIRST_WINDOW_SEGMENTS;

    area->result_slot = 0;
    if (faulted) {
        switch_window(area, false, 1);
    } else if (!area->gap_instructions) {
        /* The slot is new. Later threads go on from where the last in it left off. */
        area->gap_instructions = FIRST_GAP_INSTRUCTIONS;
        switch_window(area, true, full ? 0 : first_length);
        cache->schedule->begun = true;
    } else if (full && !area->second) {
        switch_window(area, true, 0);
    }
}
