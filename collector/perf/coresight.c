#include <glob.h>
#include <sys/stat.h>

#include "collector/perf/clock.h"
#include "collector/perf/pmu.h"
#include "collector/perf/unit.h"

#define PMU "cs_etm"

/* The inode of the first PID namespace, which is part of the kernel's ABI. */
#define ROOT_PID_NAMESPACE 0xeffffffcU

/* The bits of perf_event_attr.config that put the thread id in the VMID. */
#define CONTEXT_ID_EL2 "contextid2"

/* What every CPU's trace unit can do. */
struct abilities {
    bool timestamps;
    bool timer_timestamps; /* that count the CPU timer's ticks */
    bool context_id;
    bool wide_vmid;
    unsigned address_ranges;
};

static uint32_t read_register(int cpu, const char *name)
{
    g_autofree char *file = g_strdup_printf("cpu%d/%s", cpu, name);

    return vt_pmu_number(PMU, file, 16);
}

static struct vt_etm_config read_config(int cpu)
{
    uint32_t devarch = read_register(cpu, "mgmt/trcdevarch");
    bool ete = (devarch & 0xffff) == 0x5a13;

    return (struct vt_etm_config){
        .idr0 = read_register(cpu, "trcidr/trcidr0"),
        .idr1 = read_register(cpu, "trcidr/trcidr1"),
        .idr2 = read_register(cpu, "trcidr/trcidr2"),
        .idr8 = read_register(cpu, "trcidr/trcidr8"),
        .devarch = ete ? devarch : 0,
    };
}

static bool read_abilities(struct abilities *all, GError **error)
{
    g_autoptr(GArray) cpus = vt_online_cpus();

    *all = (struct abilities){true, true, true, true, vt_pmu_number(PMU, "nr_addr_filters", 10)};
    for (guint i = 0; i < cpus->len; i++) {
        int cpu = g_array_index(cpus, int, i);
        struct vt_etm_config config = read_config(cpu);

        if (!config.idr0)
            return vt_fail(error, VT_ERROR_UNSUPPORTED,
                           "cannot use CoreSight: CPU %d has no ETMv4 or ETE: run `sudo modprobe "
                           "coresight-etm4x`, or take that CPU offline",
                           cpu);
        /* The driver makes them with a counter, and looks for comparators only once it traces. */
        all->timestamps &= config.idr0 >> 24 & 0x1f && read_register(cpu, "nr_cntr");
        all->address_ranges = MIN(all->address_ranges, read_register(cpu, "nr_addr_cmp"));
        all->timer_timestamps &= read_register(cpu, "ts_source") == 1;
        all->context_id &= (config.idr2 >> 5 & 0x1f) == 4;
        all->wide_vmid &= (config.idr2 >> 10 & 0x1f) >= 4 && config.idr2 >> 29 & 3;
    }
    return true;
}

static bool has_sink(const char *pattern)
{
    g_autofree char *path = g_strconcat(VT_PMU_FOLDER "/" PMU "/sinks/", pattern, NULL);
    glob_t found;
    bool any = !glob(path, GLOB_NOSORT, NULL, &found);

    globfree(&found);
    return any;
}

static bool in_pid_namespace(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/pid", pid);
    struct stat namespace;

    return !stat(pid ? path : "/proc/self/ns/pid", &namespace) &&
           namespace.st_ino != ROOT_PID_NAMESPACE;
}

/* The driver goes by the namespace of the traced thread. A command, with no @pid, has vtrace's. */
static const char *why_per_thread(const struct abilities *all, pid_t pid)
{
    bool in_vmid = vt_pmu_term(PMU, "contextid", 1) == vt_pmu_term(PMU, CONTEXT_ID_EL2, 1);

    if (in_pid_namespace(pid))
        return "CoreSight gives no thread ids inside a PID namespace";
    if (!(in_vmid ? all->wide_vmid : all->context_id))
        return "this CoreSight cannot trace thread ids";
    return all->timestamps ? NULL : "this CoreSight has no timestamps";
}

static void describe(const struct vt_trace_unit *unit,
                     G_GNUC_UNUSED const struct vt_record_options *options,
                     struct vt_perf_converter *converter)
{
    g_autoptr(GArray) cpus = vt_online_cpus();

    for (guint i = 0; i < cpus->len; i++) {
        int cpu = g_array_index(cpus, int, i);
        struct vt_etm_config config = read_config(cpu);

        vt_etm_config_from_perf(&config, unit->config);
        if (unit->clock.mult)
            config.flags |= VT_ETM_TIMED;
        vt_perf_set_etm(converter, cpu, 0, &config);
    }
}

bool vt_coresight_discover(struct vt_trace_unit *unit, const struct vt_record_options *options,
                           GError **error)
{
    struct abilities all;

    *unit = (struct vt_trace_unit){
        .name = "CoreSight",
        .pmu = PMU,
        .type = vt_pmu_number(PMU, "type", 10),
        .needs_stops = !has_sink("trbe*"),
        .halts_at_wakeups = has_sink("trbe*"),
        .unmappable_cause = "no sink is reachable from the CPUs: run `sudo modprobe -a "
                            "coresight-trbe coresight-tmc coresight-funnel coresight-replicator`",
        .silent_cause = "the sink is busy or powered down: stop other tracers, and clear "
                        "enable_sink under /sys/bus/coresight/devices",
        .describe = describe,
    };
    if (!unit->type)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "no CoreSight: the kernel offers no " PMU " PMU: it takes an Arm machine "
                       "whose firmware describes its trace units, and `sudo modprobe "
                       "coresight-etm4x`");
    if (!read_abilities(&all, error) || !vt_perf_measure_clock(&unit->clock, error))
        return false;
    unit->address_ranges = all.address_ranges;
    unit->per_thread_cause = why_per_thread(&all, options->pid);
    unit->config = vt_pmu_term(PMU, "timestamp", all.timestamps) |
                   vt_pmu_term(PMU, "contextid", !unit->per_thread_cause);
    if (!all.timestamps || !all.timer_timestamps)
        unit->clock.mult = 0;
    return true;
}
