#include "collector/perf/pmu.h"

#include <stdio.h>

char *vt_pmu_text(const char *pmu, const char *file)
{
    g_autofree char *path = g_build_filename(VT_PMU_FOLDER, pmu, file, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

uint64_t vt_pmu_number(const char *pmu, const char *file, unsigned base)
{
    g_autofree char *text = vt_pmu_text(pmu, file);

    return text ? g_ascii_strtoull(text, NULL, base) : 0;
}

uint64_t vt_pmu_term(const char *pmu, const char *term, uint64_t value)
{
    g_autofree char *file = g_strconcat("format/", term, NULL);
    g_autofree char *text = vt_pmu_text(pmu, file);
    unsigned first_bit;

    return text && sscanf(text, "config:%u", &first_bit) == 1 ? value << first_bit : 0;
}

GArray *vt_online_cpus(void)
{
    GArray *cpus = g_array_new(FALSE, FALSE, sizeof(int));
    g_autofree char *text = NULL;

    g_file_get_contents("/sys/devices/system/cpu/online", &text, NULL, NULL);
    for (char *rest = text, *range; (range = strsep(&rest, ","));) {
        int first = 0, last = 0;

        sscanf(range, "%d-%d", &first, &last);
        for (int cpu = first; cpu <= MAX(first, last); cpu++)
            g_array_append_val(cpus, cpu);
    }
    return cpus;
}
