#include <stdio.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "collector/markers.h"
#include "collector/perf/clock.h"
#include "collector/perf/pmu.h"
#include "collector/perf/unit.h"

#define PMU "intel_pt"

/* For both MTC and PSB, as perf has it: an MTC every 8 crystal ticks, and a PSB every 16 KiB. */
#define WANTED_PERIOD 3
#define SMALL_SNAPSHOT (1 << 20)

/* Fills in the family, model and stepping, which select the decoder's errata. Returns the cause
 * and the fix for when the kernel offers no PMU. */
static const char *identify_cpu(struct vt_pt_config *config)
{
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;

    __cpuid(1, eax, ebx, ecx, edx);
    config->family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
    config->model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
    config->stepping = eax & 0xf;

    bool virtual_machine = ecx >> 31;

    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx >> 25 & 1)
        return "the CPU has it but the kernel offers no " PMU " PMU: use a kernel with "
               "CONFIG_CPU_SUP_INTEL, and mount /sys";
    if (virtual_machine)
        return "this virtual machine exposes none: use a bare-metal Intel host, or KVM with "
               "kvm_intel.pt_mode=1";
#endif
    (void)config;
    return "this CPU has none: it takes an Intel Core or Xeon from Broadwell on";
}

/* The allowed period that is nearest below the wanted one, or else the lowest. -1 if none. */
static int choose_period(const char *capability, int wanted)
{
    gulong allowed = vt_pmu_number(PMU, capability, 16);
    int below = g_bit_nth_msf(allowed, wanted + 1);

    return below >= 0 ? below : g_bit_nth_lsf(allowed, -1);
}

static int mtc_period(void)
{
    return vt_pmu_number(PMU, "caps/mtc", 16) ? choose_period("caps/mtc_periods", WANTED_PERIOD)
                                              : -1;
}

static uint64_t choose_config(const struct vt_record_options *options)
{
    uint64_t config =
        vt_pmu_term(PMU, "pt", 1) | vt_pmu_term(PMU, "branch", 1) | vt_pmu_term(PMU, "tsc", 1);
    int mtc = mtc_period();
    /* A burst or a small snapshot can be read only from its first PSB, so have one come soon. */
    bool brief =
        options->budget_percent || (options->last_size && options->last_size < SMALL_SNAPSHOT);
    int psb = choose_period("caps/psb_periods", brief ? 0 : WANTED_PERIOD);

    if (mtc >= 0)
        config |= vt_pmu_term(PMU, "mtc", 1) | vt_pmu_term(PMU, "mtc_period", mtc);
    if (psb >= 0 && vt_pmu_number(PMU, "caps/psb_cyc", 16))
        config |= vt_pmu_term(PMU, "psb_period", psb);
    if (vt_pmu_number(PMU, "caps/ptwrite", 16))
        config |= vt_pmu_term(PMU, "ptw", 1);
    /* A call that the kernel emulates for a uprobe is missing from the CPU's stack of returns. */
    if (vt_options_have_probes(options) || options->default_values || vt_markers_are_given(options))
        config |= vt_pmu_term(PMU, "noretcomp", 1);
    return config;
}

static void describe(const struct vt_trace_unit *unit, const struct vt_record_options *options,
                     struct vt_perf_converter *converter)
{
    g_autofree char *ratio = vt_pmu_text(PMU, "tsc_art_ratio");
    struct vt_pt_config config = {
        .control = unit->config,
        .mtc_period = MAX(mtc_period(), 0),
        .nominal_ratio = vt_pmu_number(PMU, "max_nonturbo_ratio", 10),
        .flags = options->filters ? VT_PT_FILTERED : 0,
    };

    if (ratio)
        sscanf(ratio, "%u:%u", &config.tsc_numerator, &config.tsc_denominator);
    identify_cpu(&config);
    vt_perf_set_pt(converter, &config);
}

bool vt_intel_pt_discover(struct vt_trace_unit *unit, const struct vt_record_options *options,
                          GError **error)
{
    *unit = (struct vt_trace_unit){
        .name = "Intel PT",
        .pmu = PMU,
        .type = vt_pmu_number(PMU, "type", 10),
        .config = choose_config(options),
        .address_ranges = vt_pmu_number(PMU, "nr_addr_filters", 10),
        .unmappable_cause = "the kernel has no memory for its buffer: free some",
        .silent_cause =
            "early CPUs cannot trace while a hypervisor runs: stop all virtual machines",
        .describe = describe,
    };
    if (!unit->type)
        return vt_fail(error, VT_ERROR_UNSUPPORTED, "no Intel PT: %s",
                       identify_cpu(&(struct vt_pt_config){0}));
    if (!vt_perf_measure_clock(&unit->clock, error))
        return false;
    if (!unit->clock.mult)
        unit->per_thread_cause = "the kernel does not keep time by the TSC";
    return true;
}
