#include "decoder/import/perf_info.h"

enum auxtrace_type {
    AUXTRACE_INTEL_PT = 1,
    AUXTRACE_CS_ETM = 3,
};

/* Older versions of perf write fewer of these words. */
struct pt_info {
    uint64_t pmu_type;
    uint64_t time_shift;
    uint64_t time_mult;
    uint64_t time_zero;
    uint64_t has_time_zero;
    uint64_t tsc_bit;
    uint64_t noretcomp_bit;
    uint64_t switch_kind;
    uint64_t snapshot_mode;
    uint64_t per_cpu;
    uint64_t mtc_bit;
    uint64_t mtc_period_bits;
    uint64_t tsc_numerator;
    uint64_t tsc_denominator;
    uint64_t cyc_bit;
    uint64_t nominal_ratio;
    uint64_t filter_length;
};

#define ETM4_MAGIC 0x4040404040404040ULL
#define ETE_MAGIC 0x5050505050505050ULL
#define ETM_LAST_VERSION 2
/* A trace ID with this bit set is a placeholder for the one that the kernel hands out. */
#define ETM_ID_UNUSED (1ULL << 31)

/* Version 0 has the first seven words, and gives no count. An ETMv4 has no @devarch. */
struct etm_info {
    uint64_t configr;
    uint64_t trace_id;
    uint64_t idr0;
    uint64_t idr1;
    uint64_t idr2;
    uint64_t idr8;
    uint64_t authstatus;
    uint64_t devarch;
    uint64_t timestamp_source;
};

#define ETM_VERSION_0_WORDS 7

static void read_words(struct vt_cursor *body, size_t available, void *out, size_t size)
{
    struct vt_cursor words = vt_cursor_slice(body, available);

    memset(out, 0, size);
    vt_cursor_read(&words, out, MIN(size, available));
}

struct vt_perf_clock vt_perf_read_clock(struct vt_cursor body)
{
    struct vt_perf_clock clock = {.shift = vt_cursor_uint(&body, 8)};

    clock.mult = vt_cursor_uint(&body, 8);
    clock.zero = vt_cursor_uint(&body, 8);
    return clock;
}

static struct perf_event_attr trace_event(const struct vt_perf_context *context, uint64_t pmu_type)
{
    for (guint i = 0; i < context->attrs->len; i++)
        if (g_array_index(context->attrs, struct perf_event_attr, i).type == pmu_type)
            return g_array_index(context->attrs, struct perf_event_attr, i);
    return (struct perf_event_attr){.exclude_kernel = 1};
}

/* As in "GenuineIntel,6,85,4". */
static void read_cpuid(const char *cpuid, struct vt_pt_config *config)
{
    g_auto(GStrv) fields = g_strsplit(cpuid ?: "", ",", 0);

    if (g_strv_length(fields) != 4)
        return;
    config->family = g_ascii_strtoull(fields[1], NULL, 10);
    config->model = g_ascii_strtoull(fields[2], NULL, 10);
    config->stepping = g_ascii_strtoull(fields[3], NULL, 10);
}

static void read_pt(struct vt_import *import, const struct vt_perf_context *context,
                    struct vt_cursor body, bool *snapshots)
{
    struct pt_info info;

    read_words(&body, vt_cursor_left(&body), &info, sizeof(info));

    struct perf_event_attr attr = trace_event(context, info.pmu_type);
    struct vt_perf_clock clock = {info.time_zero, info.time_mult, info.time_shift};
    struct vt_pt_config config = {
        .control = attr.config,
        .tsc_denominator = info.tsc_denominator,
        .tsc_numerator = info.tsc_numerator,
        .nominal_ratio = info.nominal_ratio,
        .flags =
            (attr.exclude_kernel ? 0 : VT_PT_KERNEL) | (info.filter_length ? VT_PT_FILTERED : 0),
    };

    if (info.mtc_period_bits)
        config.mtc_period =
            (attr.config & info.mtc_period_bits) >> __builtin_ctzll(info.mtc_period_bits);
    read_cpuid(context->cpuid, &config);
    if (info.has_time_zero)
        vt_perf_set_clock(import->converter, &clock);
    vt_perf_set_pt(import->converter, &config);
    import->source = VT_SOURCE_INTEL_PT;
    *snapshots = info.snapshot_mode;
}

static struct vt_etm_config etm_config(struct etm_info info, bool is_ete)
{
    struct vt_etm_config config = {info.configr, info.idr0, info.idr1, info.idr2, info.idr8};
    uint64_t timestamp_source = is_ete ? info.timestamp_source : info.devarch;

    config.devarch = is_ete ? info.devarch : 0;
    if (config.configr & VT_ETM_CONFIGR_VMID_IS_CONTEXT)
        config.flags |= VT_ETM_TID_IN_VMID;
    else if (config.configr & VT_ETM_CONFIGR_CONTEXT)
        config.flags |= VT_ETM_TID_IN_CONTEXT;
    if (timestamp_source == 1 && config.configr & VT_ETM_CONFIGR_TIMESTAMPS)
        config.flags |= VT_ETM_TIMED;
    return config;
}

static bool read_etm(struct vt_import *import, const struct vt_perf_context *context,
                     struct vt_cursor body, bool *snapshots, GError **error)
{
    uint64_t version = vt_cursor_uint(&body, 8);
    uint32_t cpus = vt_cursor_uint(&body, 8);

    *snapshots = vt_cursor_uint(&body, 8);
    if (version > ETM_LAST_VERSION)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s describes its CoreSight trace in a newer way than this vtrace reads: "
                       "upgrade vtrace",
                       import->path);
    for (uint32_t i = 0; i < cpus && !body.overrun; i++) {
        uint64_t magic = vt_cursor_uint(&body, 8), cpu = vt_cursor_uint(&body, 8);
        uint16_t words = version ? vt_cursor_uint(&body, 8) : ETM_VERSION_0_WORDS;
        struct etm_info info;

        read_words(&body, words * sizeof(uint64_t), &info, sizeof(info));
        if (!body.overrun && magic != ETM4_MAGIC && magic != ETE_MAGIC)
            return vt_fail(error, VT_ERROR_UNSUPPORTED,
                           "%s holds ETMv3 or PTM trace, and vtrace reads only ETMv4 and ETE",
                           import->path);

        struct vt_etm_config config = etm_config(info, magic == ETE_MAGIC);

        vt_perf_set_etm(import->converter, cpu, info.trace_id & ETM_ID_UNUSED ? 0 : info.trace_id,
                        &config);
    }
    vt_perf_set_clock(import->converter, &context->clock);
    import->source = VT_SOURCE_CORESIGHT;
    return (cpus && !body.overrun) ||
           vt_fail(error, VT_ERROR_CORRUPT, "%s is damaged: its list of trace units is cut short",
                   import->path);
}

bool vt_perf_read_info(struct vt_import *import, const struct vt_perf_context *context,
                       struct vt_cursor body, bool *snapshots, GError **error)
{
    switch ((uint32_t)vt_cursor_uint(&body, 8)) {
    case AUXTRACE_INTEL_PT:
        read_pt(import, context, body, snapshots);
        return true;
    case AUXTRACE_CS_ETM:
        return read_etm(import, context, body, snapshots, error);
    default:
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s holds a kind of trace that vtrace does not read, such as BTS or SPE: "
                       "record with -e intel_pt//u or -e cs_etm//u",
                       import->path);
    }
}
