#include <linux/device.h>
#include <linux/slab.h>

#include "simulator.h"

/* An MTC period of 3 is not allowed, so a collector has to settle for another. */
#define MTC_PERIODS 0x245
#define PSB_PERIODS 0x3f

struct text_file {
    struct kobj_attribute attribute;
    const char *text;
};

static struct text_file files[64];
static struct kobject *folders[16];
static int file_count, folder_count;

bool pt_config_valid(u64 config)
{
    const u64 pt = BIT(0), mtc = BIT(9), tsc = BIT(10), noretcomp = BIT(11), branch = BIT(13);
    const u64 periods = GENMASK(17, 14) | GENMASK(27, 24);

    return !(config & ~(pt | mtc | tsc | noretcomp | branch | periods)) &&
           (!(config & mtc) || MTC_PERIODS & BIT(config >> 14 & 0xf)) &&
           PSB_PERIODS & BIT(config >> 24 & 0xf) && (config & pt || !(config & branch));
}

static ssize_t show(struct kobject *folder __always_unused, struct kobj_attribute *attribute,
                    char *page)
{
    return sysfs_emit(page, "%s\n", container_of(attribute, struct text_file, attribute)->text);
}

static struct kobject *add_folder(struct kobject *parent, const char *name)
{
    return folders[folder_count++] = kobject_create_and_add(name, parent);
}

static void add_files(struct kobject *folder, const char *const *names_and_texts)
{
    for (; *names_and_texts; names_and_texts += 2) {
        struct text_file *file = &files[file_count++];

        *file = (struct text_file){{{names_and_texts[0], 0444}, show}, names_and_texts[1]};
        WARN_ON(sysfs_create_file(folder, &file->attribute.attr));
    }
}

#define ADD_FILES(folder, ...) add_files(folder, (const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
static void describe_pt(struct kobject *pmu)
{
    ADD_FILES(pmu, "max_nonturbo_ratio", "24", "tsc_art_ratio", "200:2");
    ADD_FILES(add_folder(pmu, "format"),
              "pt", "config:0", "cyc", "config:1", "mtc", "config:9", "tsc", "config:10",
              "noretcomp", "config:11", "ptw", "config:12", "branch", "config:13",
              "mtc_period", "config:14-17", "cyc_thresh", "config:19-22",
              "psb_period", "config:24-27");
    ADD_FILES(add_folder(pmu, "caps"),
              "mtc", "1", "mtc_periods", "245", "psb_cyc", "1", "psb_periods", "3f",
              "cycle_thresholds", "3fff", "ptwrite", "0", "ip_filtering", "1",
              "num_address_ranges", "2", "topa_multiple_entries", "1");
}

static void describe_etm(struct kobject *pmu, const char *sink)
{
    bool ete = sink && strstarts(sink, "trbe");

    ADD_FILES(add_folder(pmu, "format"),
              "branch_broadcast", "config:8", "cycacc", "config:12", "contextid", "config:14",
              "contextid1", "config:14", "contextid2", "config:15", "timestamp", "config:28",
              "retstack", "config:29", "sinkid", "config2:0-31");
    ADD_FILES(add_folder(pmu, "sinks"), sink, "0x1");
    for (int i = 0; i < SIMULATED_CPUS; i++) {
        struct kobject *cpu = add_folder(pmu, i ? "cpu1" : "cpu0");

        ADD_FILES(cpu, "ts_source", ete ? "1" : "-1", "nr_cntr", "0x2", "nr_addr_cmp", "0x1");
        ADD_FILES(add_folder(cpu, "trcidr"),
                  "trcidr0", "0x28000ea1", "trcidr1", ete ? "0x4100fff0" : "0x4100f423",
                  "trcidr2", "0x488", "trcidr8", "0x0");
        ADD_FILES(add_folder(cpu, "mgmt"),
                  "trcauthstatus", "0xcc", "trcdevarch", ete ? "0x47705a13" : "0x47724a13");
    }
}
/* clang-format on */

void describe_pmus(struct pmu *pt, struct pmu *etm, const char *sink)
{
    describe_pt(&pt->dev->kobj);
    describe_etm(&etm->dev->kobj, sink);
}

void undescribe_pmus(void)
{
    while (folder_count)
        kobject_put(folders[--folder_count]);
}
