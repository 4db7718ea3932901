/* Takes a sample at a probe whose countdown has run out, and starts the next countdown. */
#include <asm/unistd.h>
#include <linux/time_types.h>

#include "runtime.h"

#define PAGE_SIZE 4096
/*
 * An adaptive probe takes about this many samples each time that its hits grow e-fold. One that was
 * asked for by name takes enough to show a class of 1%.
 */
#define DEFAULT_SAMPLES 96
#define NAMED_SAMPLES 4096
#define DEFAULT_MAX_PERIOD 16384
#define NAMED_MAX_PERIOD 1024
/* Stamps and spares are taken while hits are this far apart, so they cost a few percent at most. */
#define SPARE_CYCLES 2000ULL
#define SPARE_RUN 4096
#define QUICK_RUN 127

static uint64_t cpu_time_ns(void)
{
    enum {
        THREAD_CPU_CLOCK = 3
    };
    struct __kernel_timespec time = {0};

    vt_syscall(__NR_clock_gettime, THREAD_CPU_CLOCK, (long)&time, 0, 0, 0);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static bool read_register(void *thread, unsigned number, uint64_t *value)
{
    const struct vt_area *area = thread;

    if (number < VT_GENERAL_REGISTERS)
        *value = area->registers[number];
    else if (number - VT_XMM0 < 16)
        *value = vt_read_vector(number - VT_XMM0);
    else if (number == VT_BASE_CPU_CLOCK)
        *value = cpu_time_ns();
    else
        return false;
    return true;
}

/* Asks the kernel, since a fault here would be the program's to suffer. Returns the bytes read. */
static long read_safely(struct vt_area *area, uint64_t address, void *out, uint64_t size)
{
    uint64_t first = PAGE_SIZE - address % PAGE_SIZE;

    first = first < size ? first : size;

    /* A read that fails part-way keeps only whole elements, so each page gets its own. */
    uint64_t local[] = {(uint64_t)out, size};
    uint64_t remote[] = {address, first, address + first, size - first};

    if (!area->pid)
        area->pid = vt_syscall(__NR_gettid, 0, 0, 0, 0, 0);
    return vt_syscall(__NR_process_vm_readv, area->pid, (long)local, 1, (long)remote, 2);
}

static bool on_stack_page(const struct vt_area *area, uint64_t address, unsigned size)
{
    uint64_t page = area->registers[VT_RSP] / PAGE_SIZE;

    return address / PAGE_SIZE == page && (address + size - 1) / PAGE_SIZE == page;
}

bool vt_read_memory(void *thread, uint64_t address, void *out, unsigned size, bool string)
{
    uint8_t *bytes = out;
    long count = size;
    bool ended = false;

    if (on_stack_page(thread, address, size)) {
        for (unsigned i = 0; i < size; i++)
            bytes[i] = ((const uint8_t *)address)[i];
    } else {
        count = read_safely(thread, address, out, size);
    }
    for (long i = 0; string && i < count; i++) {
        ended = ended || !bytes[i];
        bytes[i] = ended ? 0 : bytes[i];
    }
    return count == size || ended;
}

static void take_snapshot(const struct vt_area *area, struct vt_snapshot *snapshot)
{
    const uint64_t *stack = (const uint64_t *)area->registers[VT_RSP];
    unsigned words = 0;

    for (unsigned i = 0; i < VT_GENERAL_REGISTERS; i++)
        snapshot->general[i] = area->registers[i];
    for (unsigned i = 0; i < sizeof(snapshot->vector) / 8; i++)
        snapshot->vector[i] = vt_read_vector(i);
    for (; words < sizeof(snapshot->stack) / 8 && on_stack_page(area, (uint64_t)&stack[words], 8);
         words++)
        snapshot->stack[words] = stack[words];
    snapshot->stack_size = 8 * words;
}

/* Uniform over 0 to 2 * (@period - 1): a fixed stride would alias with the program's loops. */
static uint32_t hits_to_skip(struct vt_area *area, uint64_t period)
{
    return vt_random_below(area, 2 * period - 1);
}

static uint64_t mean_period(const struct vt_probe *probe, uint64_t hits)
{
    bool named = probe->plan != VT_PLAN_SNAPSHOT;
    uint64_t period = 1 + (named ? hits / NAMED_SAMPLES : hits / DEFAULT_SAMPLES);
    uint64_t most = named ? NAMED_MAX_PERIOD : DEFAULT_MAX_PERIOD;

    return probe->period ? probe->period : period < most ? period : most;
}

/* What is saved up in a quiet time lets a short run of fast hits through. */
static bool hits_are_rare(struct vt_counter *counter, uint32_t hits, uint64_t tsc)
{
    uint64_t oldest_tsc = tsc - SPARE_CYCLES * SPARE_RUN;
    uint64_t paid_tsc =
        (counter->last_tsc > oldest_tsc ? counter->last_tsc : oldest_tsc) + SPARE_CYCLES * hits;

    counter->last_tsc = paid_tsc < tsc ? paid_tsc : tsc;
    return paid_tsc < tsc;
}

/* Returns the weight of this hit: 0 if it is only a spare. */
static uint32_t count_hit(struct vt_area *area, const struct vt_probe *probe,
                          struct vt_counter *counter, uint64_t tsc)
{
    uint32_t hits = counter->skipped + 1, weight = 0;

    if (probe->quick) {
        hits += counter->period - counter->due_in;
        counter->due_in = counter->period = hits_are_rare(counter, hits, tsc) ? 0 : QUICK_RUN;
        return 1;
    }
    counter->hits += hits;
    if (hits > counter->due_in) {
        weight = counter->period + 1;
        counter->period = hits_to_skip(area, mean_period(probe, counter->hits));
        counter->due_in = counter->period;
    } else {
        counter->due_in -= hits;
    }
    counter->skipped = probe->spares && hits_are_rare(counter, hits, tsc) ? 0 : counter->due_in;
    counter->countdown = counter->skipped;
    return weight;
}

bool vt_sample(struct vt_area *area, uint32_t word)
{
    const struct vt_shared *shared = vt_shared(area);
    uint32_t index = shared->points[word].probe;
    const struct vt_probe *probe = &shared->probes[index];
    const struct vt_plan *plan =
        probe->plan == VT_PLAN_SNAPSHOT ? NULL : &shared->plans[probe->plan];
    uint32_t size = vt_sample_size(plan);
    struct vt_log_sample *sample = NULL;

    if (!probe->watches || vt_watches_check(area, 0))
        sample = vt_log_begin(area, VT_LOG_SAMPLE, sizeof(*sample) + size);
    if (!sample)
        return false;

    uint32_t *bytes = (void *)(sample + 1);

    *sample = (struct vt_log_sample){word, .tsc = plan ? __builtin_ia32_rdtsc() : 0};
    if (plan) {
        for (uint32_t i = 0; i < size / 4; i++)
            bytes[i] = 0;
        sample->unreadable =
            vt_capture(plan, (struct vt_capture_hooks){read_register, vt_read_memory}, area,
                       probe->bias, (uint8_t *)bytes);
    } else {
        take_snapshot(area, (void *)bytes);
    }
    sample->weight = count_hit(area, probe, &area->counters[index], sample->tsc);
    sample->nested = probe->watches ? vt_watches_active(area) : 0;
    vt_log_commit(area, bytes + size / 4);
    if (probe->watches)
        vt_watches_begin(area, probe->watches);
    return !probe->waits || vt_ask(area, true);
}
