#include "decoder/views/waits.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <seccomp.h>

#include "decoder/views/functions.h"
#include "lib/base/units.h"

#define X86_64_FUTEX 202
#define BATCH_SIZE (1U << 18)
/* A shorter call explains no other thread's wait. */
#define SHORTEST_BLOCK_NS 20000

/* One system call. Calls are looked up by @key, which is a futex or a thread, and then by time. */
struct call {
    uint64_t key;
    uint32_t pid; /* of a private futex, or 0 */
    uint32_t tid;
    uint64_t start_ns;
    uint64_t duration_ns;
    double weight;
    struct vt_wait_place place;
};

struct vt_waits {
    struct vt_profile profile;
    GHashTable *totals; /* struct vt_wait */
    GArray *sleeps;     /* futex waits that a wake ended */
    GArray *wakes;
    GArray *blocks;
};

bool vt_wait_of_event(const struct vt_flow_event *event, uint64_t *syscall)
{
    *syscall = event->kind == VT_FLOW_EVENT_OFF_CPU ? VT_WAIT_OFF_CPU : event->value;
    return event->kind == VT_FLOW_EVENT_OFF_CPU || event->kind == VT_EVENT_SYSCALL;
}

char *vt_wait_name(uint64_t syscall)
{
    if (syscall >= VT_WAIT_OFF_CPU)
        return g_strdup(syscall == VT_WAIT_OFF_CPU ? "(pre-empted)" : "(system call)");
    return (syscall <= INT_MAX ? seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, (int)syscall)
                               : NULL)
               ?: g_strdup_printf("syscall_%" PRIu64, syscall);
}

static guint hash_wait(const void *key)
{
    const struct vt_wait *wait = key;

    return g_direct_hash(wait->place.context) * 31 + g_direct_hash(wait->waker) +
           wait->place.syscall + wait->waker_tid;
}

static gboolean same_wait(const void *left, const void *right)
{
    const struct vt_wait *a = left, *b = right;

    return a->place.syscall == b->place.syscall && a->place.context == b->place.context &&
           a->waker_tid == b->waker_tid && a->waker == b->waker;
}

static struct vt_wait *add_wait(struct vt_waits *waits, const struct call *call,
                                const struct call *wake)
{
    struct vt_wait key = {call->place, wake ? wake->tid : 0, wake ? wake->place.context : NULL};
    struct vt_wait *wait = g_hash_table_lookup(waits->totals, &key);

    if (!wait) {
        wait = g_memdup2(&key, sizeof(key));
        g_hash_table_add(waits->totals, wait);
    }
    wait->count += vt_whole(call->weight + 0.5);
    wait->total_ns += vt_whole((double)call->duration_ns * call->weight);
    wait->max_ns = MAX(wait->max_ns, call->duration_ns);
    return wait;
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *a = left, *b = right;

    return vt_descending(b->key, a->key) ?: vt_descending(b->pid, a->pid) ?: vt_descending(b->start_ns, a->start_ns);
}

/* How many of the sorted @calls come before @limit, or equal it. */
static guint count_up_to(const GArray *calls, const struct call *limit)
{
    guint low = 0, high = calls->len;

    while (low < high) {
        guint middle = (low + high) / 2;

        if (compare_calls(&g_array_index(calls, struct call, middle), limit) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct call *find_wake(const GArray *wakes, const struct call *sleep)
{
    struct call limit = {sleep->key, sleep->pid, .start_ns = sleep->start_ns + sleep->duration_ns};
    guint count = count_up_to(wakes, &limit);
    const struct call *wake = count ? &g_array_index(wakes, struct call, count - 1) : NULL;

    if (!wake || wake->key != sleep->key || wake->pid != sleep->pid || wake->tid == sleep->tid)
        return NULL;
    return wake->start_ns + wake->duration_ns >= sleep->start_ns ? wake : NULL;
}

static void add_waker_blocks(const GArray *blocks, struct vt_wait *wait, const struct call *sleep,
                             const struct call *wake)
{
    for (guint i = count_up_to(blocks, &(struct call){wake->tid, .start_ns = wake->start_ns});
         i--;) {
        const struct call *block = &g_array_index(blocks, struct call, i);
        uint64_t end_ns = block->start_ns + block->duration_ns;

        if (block->key != wake->tid || end_ns <= sleep->start_ns)
            break;

        uint64_t overlap_ns = end_ns - MAX(block->start_ns, sleep->start_ns);

        wait->waker_blocked_ns += vt_whole((double)overlap_ns * sleep->weight);
        if (overlap_ns > wait->waker_longest_ns) {
            wait->waker_longest_ns = overlap_ns;
            wait->waker_blocked = block->place;
        }
    }
}

/* Counts the oldest @count sleeps. It sorts copies, so that the oldest calls can still be dropped.
 */
static void match_sleeps(struct vt_waits *waits, guint count)
{
    g_autoptr(GArray) wakes = g_array_copy(waits->wakes);
    g_autoptr(GArray) blocks = g_array_copy(waits->blocks);

    g_array_sort(wakes, compare_calls);
    g_array_sort(blocks, compare_calls);
    for (guint i = 0; i < count; i++) {
        const struct call *sleep = &g_array_index(waits->sleeps, struct call, i);
        const struct call *wake = find_wake(wakes, sleep);
        struct vt_wait *wait = add_wait(waits, sleep, wake);

        if (wake)
            add_waker_blocks(blocks, wait, sleep, wake);
    }
    g_array_remove_range(waits->sleeps, 0, count);
}

static void hold(struct vt_waits *waits, GArray *calls, struct call call)
{
    g_array_append_val(calls, call);
    if (calls->len < (calls == waits->sleeps ? 1 : 2) * BATCH_SIZE)
        return;
    match_sleeps(waits, waits->sleeps->len / 2);
    if (calls != waits->sleeps)
        g_array_remove_range(calls, 0, BATCH_SIZE / 2);
}

static bool is_sleep(uint64_t operation)
{
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 ||
           operation == FUTEX_WAIT_REQUEUE_PI;
}

static void on_event(struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct vt_waits *waits = (struct vt_waits *)profile;
    struct call call = {
        strand->tid,         0, strand->tid, strand->now_ns, event->duration_ns, strand->weight,
        {0, strand->context}};

    if (!vt_wait_of_event(event, &call.place.syscall))
        return;

    struct vt_cursor body = event->body;
    uint64_t fields[5]; /* number, duration, address, operation, result */

    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        fields[i] = vt_cursor_varint(&body);

    bool futex = call.place.syscall == X86_64_FUTEX && !body.overrun;
    uint64_t operation = (uint32_t)fields[3] & FUTEX_CMD_MASK;
    int64_t result = (int64_t)fields[4];

    if (call.duration_ns >= SHORTEST_BLOCK_NS && (!futex || is_sleep(operation)))
        hold(waits, waits->blocks, call);
    call.key = fields[2];
    call.pid = fields[3] & FUTEX_PRIVATE_FLAG ? strand->pid : 0;
    if (futex && is_sleep(operation) && result == 0) {
        hold(waits, waits->sleeps, call);
        return;
    }
    if (futex && !is_sleep(operation) && (result > 0 || operation == FUTEX_UNLOCK_PI))
        hold(waits, waits->wakes, call);
    add_wait(waits, &call, NULL);
}

struct vt_waits *vt_waits_new(struct vt_flow *flow)
{
    struct vt_waits *waits = g_new(struct vt_waits, 1);

    *waits = (struct vt_waits){
        .profile = {.needs = VT_NEED_CONTEXTS, .event = on_event},
        .totals = g_hash_table_new_full(hash_wait, same_wait, g_free, NULL),
        .sleeps = g_array_new(FALSE, FALSE, sizeof(struct call)),
        .wakes = g_array_new(FALSE, FALSE, sizeof(struct call)),
        .blocks = g_array_new(FALSE, FALSE, sizeof(struct call)),
    };
    vt_flow_add(flow, &waits->profile);
    return waits;
}

void vt_waits_free(struct vt_waits *waits)
{
    g_hash_table_destroy(waits->totals);
    g_array_unref(waits->sleeps);
    g_array_unref(waits->wakes);
    g_array_unref(waits->blocks);
    g_free(waits);
}

void vt_waits_collect(struct vt_waits *waits, GArray *list)
{
    GHashTableIter iterator;
    void *wait;

    match_sleeps(waits, waits->sleeps->len);
    g_hash_table_iter_init(&iterator, waits->totals);
    while (g_hash_table_iter_next(&iterator, &wait, NULL))
        g_array_append_vals(list, wait, 1);
}
