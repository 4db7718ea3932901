#include <asm/tsc.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

#include "simulator.h"

#define ETR_MAX_SIZE (16 << 20)
#define ETM_SYNC_PERIOD 4096

static char *sink = "trbe";
module_param(sink, charp, 0);
MODULE_PARM_DESC(sink,
                 "trbe (raw, for each CPU), etr (framed, shared, no interrupt), busy or none");

static bool unstable_tsc;
module_param(unstable_tsc, bool, 0);
MODULE_PARM_DESC(unstable_tsc, "Make the kernel stop keeping time by the TSC");

struct ring {
    void **pages;
    size_t size;
    bool overwrite;
};

/* One CPU's trace unit. Interrupts are off whenever it is used. */
struct unit {
    struct perf_event *event; /* while it traces */
    struct perf_output_handle handle;
    struct ring *ring;
    size_t written;
};

struct simulator {
    struct pmu pmu;
    struct miscdevice device;
    struct unit units[SIMULATED_CPUS];
};

static struct simulator pt, etm;

/* The shared sink. It wraps without a word, and the last CPU to stop gets what it holds. */
static DEFINE_RAW_SPINLOCK(etr_lock);
static u8 *etr_bytes;
static size_t etr_written;
static int etr_users;

static bool sink_is(const struct perf_event *event, const char *name)
{
    return event->pmu == &etm.pmu && !strcmp(sink, name);
}

static struct unit *unit_of(struct pmu *pmu)
{
    return &container_of(pmu, struct simulator, pmu)->units[smp_processor_id()];
}

static void put_in_ring(struct unit *unit, u8 byte)
{
    size_t offset = (unit->handle.head + unit->written++) & (unit->ring->size - 1);

    ((u8 *)unit->ring->pages[offset / PAGE_SIZE])[offset % PAGE_SIZE] = byte;
}

static void empty_etr(struct unit *unit)
{
    size_t room = unit->ring->overwrite ? unit->ring->size : unit->handle.size;
    size_t size = min(etr_written, round_down(room, ETM_FRAME_SIZE));
    bool lost = size < etr_written;

    for (size_t i = 0; i < size; i++) {
        u8 barrier = i % 4 == 3 ? 0x7f : 0xff;

        put_in_ring(unit, lost && i < ETM_FRAME_SIZE
                              ? barrier
                              : etr_bytes[(etr_written - size + i) % ETR_MAX_SIZE]);
    }
    if (lost && !unit->ring->overwrite)
        perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
    etr_written = 0;
}

static void begin_output(struct unit *unit, struct perf_event *event)
{
    unit->written = 0;
    unit->ring = perf_aux_output_begin(&unit->handle, event);
    unit->event = unit->ring ? event : NULL;
    if (unit->ring && sink_is(event, "trbe"))
        perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
}

static void end_output(struct unit *unit)
{
    /* In a snapshot, Intel PT gives an offset and the whole ring; CoreSight keeps counting. */
    if (unit->ring->overwrite)
        unit->handle.head += unit->written;
    if (unit->ring->overwrite && unit->event->pmu == &pt.pmu) {
        unit->handle.head &= unit->ring->size - 1;
        unit->written = unit->ring->size;
    }
    perf_aux_output_end(&unit->handle, unit->written);
    unit->event = NULL;
}

static void truncate_output(struct unit *unit)
{
    unit->event->hw.last_period = 0;
    perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
    end_output(unit);
}

static void start_event(struct perf_event *event, int flags __always_unused)
{
    struct unit *unit = unit_of(event->pmu);

    /* An ETM synchronises whenever it starts, and Intel PT only by its count of bytes. */
    if (event->pmu == &etm.pmu)
        event->hw.last_period = 0;
    begin_output(unit, event);
    if (unit->event && sink_is(event, "busy"))
        truncate_output(unit);
    if (unit->event && sink_is(event, "etr")) {
        raw_spin_lock(&etr_lock);
        etr_users++;
        raw_spin_unlock(&etr_lock);
    }
    event->hw.state = unit->event ? 0 : PERF_HES_STOPPED;
}

static void stop_event(struct perf_event *event, int flags __always_unused)
{
    struct unit *unit = unit_of(event->pmu);

    event->hw.state = PERF_HES_STOPPED;
    if (unit->event != event)
        return;
    raw_spin_lock(&etr_lock);
    if (sink_is(event, "etr") && !--etr_users)
        empty_etr(unit);
    raw_spin_unlock(&etr_lock);
    end_output(unit);
}

static int add_event(struct perf_event *event, int flags)
{
    if (unit_of(event->pmu)->event)
        return -EBUSY;
    event->hw.state = PERF_HES_STOPPED;
    if (flags & PERF_EF_START)
        start_event(event, 0);
    return flags & PERF_EF_START && event->hw.state ? -EINVAL : 0;
}

static int init_event(struct perf_event *event)
{
    if (event->attr.type != event->pmu->type)
        return -ENOENT;
    /* From here on, this holds the bytes that are left until the next sync point. */
    event->hw.last_period = 0;
    return event->pmu == &etm.pmu || pt_config_valid(event->attr.config) ? 0 : -EINVAL;
}

static void *setup_aux(struct perf_event *event, void **pages, int count, bool overwrite)
{
    struct ring ring = {pages, count * PAGE_SIZE, overwrite};

    return sink_is(event, "none") ? NULL : kmemdup(&ring, sizeof(ring), GFP_KERNEL);
}

static void free_aux(void *ring)
{
    kfree(ring);
}

static void do_nothing(struct perf_event *event __always_unused)
{
}

static int validate_filters(struct list_head *filters)
{
    struct list_head *filter;
    int count = 0;

    for (filter = filters->next; filter != filters; filter = filter->next)
        count++;
    return count > pt.pmu.nr_addr_filters ? -EOPNOTSUPP : 0;
}

static bool passes_filters(struct perf_event *event, u64 address)
{
    if (list_empty(&perf_event_addr_filters(event)->list))
        return true;
    for (int i = 0; i < event->pmu->nr_addr_filters; i++)
        if (address - event->addr_filter_ranges[i].start < event->addr_filter_ranges[i].size)
            return true;
    return false;
}

static int write_to_etr(struct unit *unit, const u8 *bytes, size_t size, bool patient)
{
    u8 frames[2 * MAX_PACKETS];
    bool waits;

    size = etm_frames(frames, bytes, size, 0x10 + 2 * smp_processor_id()) - frames;
    raw_spin_lock(&etr_lock);
    waits = patient && !unit->ring->overwrite && etr_written + size > unit->handle.size / 2;
    for (size_t i = 0; !waits && i < size; i++)
        etr_bytes[etr_written++ % ETR_MAX_SIZE] = frames[i];
    raw_spin_unlock(&etr_lock);
    return waits ? -EAGAIN : 0;
}

static int write_to_ring(struct unit *unit, const u8 *bytes, size_t size, bool patient)
{
    struct perf_event *event = unit->event;
    size_t room = unit->ring->overwrite ? size + 1 : unit->handle.size - unit->written;

    if (patient && size >= room)
        return -EAGAIN;
    for (size_t i = 0; i < min(size, room); i++)
        put_in_ring(unit, bytes[i]);
    if (size > room) {
        truncate_output(unit);
        return -EAGAIN;
    }
    /* The interrupt at the watermark. */
    if (!unit->ring->overwrite && unit->handle.head + unit->written >= unit->handle.wakeup) {
        end_output(unit);
        begin_output(unit, event);
    }
    return 0;
}

static int trace_round(struct unit *unit, const struct simulated_round *round)
{
    struct perf_event *event = unit->event;
    u8 bytes[MAX_PACKETS];
    size_t size;
    bool sync;
    int result;

    if (!event)
        return -EAGAIN;
    if (!passes_filters(event, round->address))
        return -ERANGE;
    sync = (s64)event->hw.last_period <= 0;
    size = (event->pmu == &pt.pmu ? pt_packets(bytes, round, sync)
                                  : etm_packets(bytes, round, sync, event->attr.config)) -
           bytes;
    result =
        (sink_is(event, "etr") ? write_to_etr : write_to_ring)(unit, bytes, size, round->patient);
    if (!result && sync)
        event->hw.last_period =
            event->pmu == &pt.pmu ? 2048 << (event->attr.config >> 24 & 0xf) : ETM_SYNC_PERIOD;
    if (!result)
        event->hw.last_period -= size;
    return result;
}

static ssize_t write_round(struct file *file, const char __user *from, size_t size,
                           loff_t *offset __always_unused)
{
    struct simulator *simulator = container_of(file->private_data, struct simulator, device);
    struct simulated_round round;
    unsigned long flags;
    int result;

    if (size != sizeof(round) || copy_from_user(&round, from, size) ||
        round.size > sizeof(round.packets))
        return -EINVAL;
    local_irq_save(flags);
    result = trace_round(unit_of(&simulator->pmu), &round);
    local_irq_restore(flags);
    return result ?: size;
}

static int register_simulator(struct simulator *simulator, const char *name)
{
    static const struct file_operations operations = {.owner = THIS_MODULE, .write = write_round};

    simulator->device = (struct miscdevice){MISC_DYNAMIC_MINOR, name, &operations, .mode = 0666};
    simulator->pmu = (struct pmu){
        .module = THIS_MODULE,
        .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
        .task_ctx_nr = perf_sw_context,
        .event_init = init_event,
        .add = add_event,
        .del = stop_event,
        .start = start_event,
        .stop = stop_event,
        .read = do_nothing,
        .setup_aux = setup_aux,
        .free_aux = free_aux,
        .nr_addr_filters = 2,
        .addr_filters_validate = validate_filters,
        .addr_filters_sync = do_nothing,
    };
    return perf_pmu_register(&simulator->pmu, name, -1) ?: misc_register(&simulator->device);
}

static int __init load(void)
{
    const char *sink_name = !strcmp(sink, "trbe") ? "trbe0" : "tmc_etr0";

    if (num_possible_cpus() != SIMULATED_CPUS || !(etr_bytes = vmalloc(ETR_MAX_SIZE)))
        return -ENODEV;
    if (unstable_tsc)
        mark_tsc_unstable("a test");
    BUG_ON(register_simulator(&pt, "intel_pt") || register_simulator(&etm, "cs_etm"));
    describe_pmus(&pt.pmu, &etm.pmu, strcmp(sink, "none") ? sink_name : NULL);
    return 0;
}

static void __exit unload(void)
{
    undescribe_pmus();
    misc_deregister(&pt.device);
    misc_deregister(&etm.device);
    perf_pmu_unregister(&pt.pmu);
    perf_pmu_unregister(&etm.pmu);
    vfree(etr_bytes);
}

module_init(load);
module_exit(unload);
MODULE_LICENSE("Dual MIT/GPL");
