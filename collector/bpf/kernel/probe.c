/* The BPF program: counts each thread's hits of each site, and runs the capture plan on some. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "collector/bpf/kernel/wire.h"

#define MAX_LANES 131072
/* An adaptive period grows by one with this many hits. */
#define HITS_PER_STEP 2048
#define MAX_ADAPTIVE_PERIOD 4096
#define ANCHOR_PAUSE_NS (4 * VT_HIT_CLOCK_SLACK_NS)

#ifdef VT_AARCH64
#define PC_SLOT 32
#else
#define PC_SLOT 16
#endif

/* One thread at one site. It holds the sample too, as a per-CPU buffer could be pre-empted. */
struct lane {
    uint64_t hits;
    uint32_t window;
    uint32_t countdown;
    uint32_t period;
    struct vt_bpf_event event;
    /* Twice the size lets the verifier see that any offset and size fit. */
    uint8_t sample[2 * VT_PLAN_MAX_BYTES + 8];
};

#define MAP(name, kind, key_type, value_type, entries, flags)                                      \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __type(key, key_type);                                                                     \
        __uint(value_size, sizeof(value_type));                                                    \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
    } name SEC(".maps")

MAP(sites, BPF_MAP_TYPE_HASH, uint32_t, struct vt_bpf_site, VT_BPF_MAX_SITES, BPF_F_NO_PREALLOC);
MAP(windows, BPF_MAP_TYPE_HASH, uint32_t, struct vt_bpf_window, VT_BPF_MAX_SITES,
    BPF_F_NO_PREALLOC);
MAP(lanes, BPF_MAP_TYPE_HASH, uint64_t, struct lane, MAX_LANES, BPF_F_NO_PREALLOC);
MAP(blank, BPF_MAP_TYPE_ARRAY, uint32_t, struct lane, 1, 0);
MAP(totals, BPF_MAP_TYPE_PERCPU_ARRAY, uint32_t, struct vt_bpf_totals, 1, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, VT_BPF_RING_SIZE);
} ring SEC(".maps");

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool read_register(void *registers, unsigned slot, uint64_t *value)
{
    return slot != VT_BPF_NO_REGISTER &&
           !bpf_probe_read_kernel(value, sizeof(*value), (uint64_t *)registers + slot);
}

/* bpf_copy_from_user() waits for a page that is not in memory yet, where the others give up. */
static __always_inline bool read_memory(__attribute__((unused)) void *registers, uint64_t address,
                                        void *out, unsigned size, bool string)
{
    const char *from = (const char *)address;
    char touched;

    size &= VT_PLAN_MAX_BYTES - 1;
    if (!string)
        return !bpf_copy_from_user(out, size, from);
    /* The helper always ends the text, and the operand that its NUL spills into comes later. */
    if (bpf_probe_read_user_str(out, size + 1, from) > 0)
        return true;
    bpf_copy_from_user(&touched, 1, from);
    bpf_copy_from_user(&touched, 1, from + size - 1);
    return bpf_probe_read_user_str(out, size + 1, from) > 0;
}

static __always_inline void emit(void *event, uint64_t size, struct vt_bpf_totals *counts)
{
    /* The reader comes by itself every few milliseconds, and waking it would cost the target. */
    if (bpf_ringbuf_output(&ring, event, size, BPF_RB_NO_WAKEUP) && counts)
        __sync_fetch_and_add(&counts->lost, 1);
}

/* Whether to sample this hit. Intervals are random, or they would alias with the program's loops.
 */
static __always_inline bool is_due(struct lane *lane, const struct vt_bpf_site *site)
{
    if (!lane->countdown) {
        uint64_t adapted = 1 + lane->hits / HITS_PER_STEP;

        lane->period = site->period
                           ?: adapted < MAX_ADAPTIVE_PERIOD ? adapted
                                                            : MAX_ADAPTIVE_PERIOD;
        lane->countdown = 1 + bpf_get_prandom_u32() % (2ULL * lane->period - 1);
    }
    lane->hits++;
    return !--lane->countdown;
}

static __always_inline void count_hit(struct lane *lane, uint32_t id,
                                      const struct vt_bpf_window *window)
{
    struct vt_hit *hit = &lane->event.hit;
    uint64_t now_ns = bpf_ktime_get_ns();
    uint64_t quiet_ns = window->quiet_ns < now_ns ? window->quiet_ns : now_ns;

    /* Starting from the time keeps ordinals rising, and far apart across windows. */
    if (lane->window != id) {
        lane->window = id;
        hit->ordinal = now_ns;
    }
    hit->ordinal++;
    hit->quiet_ns = hit->time_ns > quiet_ns ? hit->time_ns : quiet_ns;
    hit->time_ns = now_ns;
}

SEC("uprobe.s")
int on_hit(void *registers)
{
    uint64_t cookie = bpf_get_attach_cookie(registers);
    uint64_t ids = bpf_get_current_pid_tgid();
    uint32_t site_id = (uint32_t)cookie;
    uint32_t window_id = cookie >> 32;
    uint64_t key = ids << 32 | site_id;
    uint32_t zero = 0;
    const struct vt_bpf_site *site = bpf_map_lookup_elem(&sites, &site_id);
    const struct vt_bpf_window *window = bpf_map_lookup_elem(&windows, &window_id);
    const struct lane *empty = bpf_map_lookup_elem(&blank, &zero);
    struct vt_bpf_totals *counts = bpf_map_lookup_elem(&totals, &zero);
    uint64_t pc = 0;

    if (!site || !empty || !counts)
        return 0;
    __sync_fetch_and_add(&counts->cost_ns, site->cost_ns);
    if (!window)
        return 0;

    struct lane *lane = bpf_map_lookup_elem(&lanes, &key);

    if (!lane) {
        bpf_map_update_elem(&lanes, &key, empty, BPF_NOEXIST);
        lane = bpf_map_lookup_elem(&lanes, &key);
    }
    if (!lane) {
        __sync_fetch_and_add(&counts->lost, 1);
        return 0;
    }
    count_hit(lane, window_id, window);

    struct vt_hit *hit = &lane->event.hit;
    uint32_t size = site->plan.sample_size;

    lane->event.pid = ids >> 32;
    lane->event.tid = (uint32_t)ids;
    hit->site = site_id;
    if (!is_due(lane, site) || size > VT_PLAN_MAX_BYTES) {
        hit->size = 0;
        hit->flags = VT_HIT_ANCHOR;
        if (window->anchors && hit->time_ns - hit->quiet_ns > ANCHOR_PAUSE_NS)
            emit(&lane->event, sizeof(lane->event), NULL);
        return 0;
    }

    uint64_t weight = (uint64_t)lane->period * window->weight;

    bpf_probe_read_kernel(lane->sample, size, empty->sample);
    read_register(registers, PC_SLOT, &pc);
    hit->unreadable = vt_capture(&site->plan, (struct vt_capture_hooks){read_register, read_memory},
                                 registers, pc - site->link_address, lane->sample);
    hit->weight = weight < UINT32_MAX ? weight : UINT32_MAX;
    hit->size = size;
    hit->flags = 0;
    emit(&lane->event, sizeof(lane->event) + size, counts);
    return 0;
}

SEC("perf_event")
int on_tick(const uint64_t *registers)
{
    uint64_t ids = bpf_get_current_pid_tgid();
    struct vt_bpf_event event = {ids >> 32, (uint32_t)ids, {.ordinal = registers[PC_SLOT]}};

    emit(&event, sizeof(event), NULL);
    return 0;
}
