/* What sysfs says of a PMU, such as "intel_pt", and of the CPUs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define VT_PMU_FOLDER "/sys/bus/event_source/devices"

/* The text of one of @pmu's files, or NULL. Free it with g_free(). */
char *vt_pmu_text(const char *pmu, const char *file);

/* A file that holds a number in @base. 0 if there is none. */
uint64_t vt_pmu_number(const char *pmu, const char *file, unsigned base);

/* The bits of perf_event_attr.config that set @term to @value. 0 if @pmu has no such term. */
uint64_t vt_pmu_term(const char *pmu, const char *term, uint64_t value);

/* The int number of each CPU that is online. */
GArray *vt_online_cpus(void);
