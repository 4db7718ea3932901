/*
 * Turns what perf_event_open yields, live or from a perf.data, into records and chunks.
 *
 * It follows address spaces across fork and exec, names threads, notes context switches and makes
 * every loss a gap. Trace goes in through buffers (buffer.h). All input is untrusted. One thread at
 * a time uses a converter and its buffers. It writes no start or end record.
 */
#pragma once

#include <linux/perf_event.h>

#include "lib/image/store.h"
#include "lib/perf/format.h"

struct vt_perf_converter;

/* The kernel's own maps have this pid, and show in every space. */
#define VT_PERF_KERNEL_PID UINT32_MAX

struct vt_perf_mapping {
    uint32_t pid;
    uint64_t address;
    uint64_t size;
    uint64_t file_offset;
    uint32_t major, minor; /* with @inode, 0 if the record has none */
    uint64_t inode;
    const uint8_t *build_id;
    size_t build_id_size;
    const char *path;
    uint32_t file; /* the id of its stored file, if the caller knows it */
};

/*
 * The id of the stored file behind an executable @mapping, or 0 to have it named as missing. It may
 * correct the mapping's range and offset. Called as soon as the record is added.
 */
typedef uint32_t vt_perf_file_fn(struct vt_perf_mapping *mapping, void *data);

/* Timestamp t in the trace is perf time zero + (t * mult >> shift). */
struct vt_perf_clock {
    uint64_t zero;
    uint64_t mult; /* 0 if there is no such conversion */
    uint32_t shift;
    int64_t offset_ns; /* added to perf time, gives the recording's time */
};

struct vt_perf_converter *vt_perf_converter_new(struct vt_writer *writer, struct vt_store *store,
                                                vt_perf_file_fn *file, void *data);

/* Writes all that is held back, and frees @converter and its buffers. */
void vt_perf_converter_close(struct vt_perf_converter *converter);

/*
 * Says how the records of the events @ids are laid out. The first event's layout also serves for
 * unknown ids, so events that share one need only one call, with no ids.
 */
void vt_perf_add_event(struct vt_perf_converter *converter, const struct perf_event_attr *attr,
                       const uint64_t *ids, size_t count);

/* Describe the hardware before adding trace: the clock, and Intel PT or each CPU's ETM. */
void vt_perf_set_clock(struct vt_perf_converter *converter, const struct vt_perf_clock *clock);
void vt_perf_set_pt(struct vt_perf_converter *converter, const struct vt_pt_config *config);

/* @trace_id holds until an AUX_OUTPUT_HW_ID record gives another; 0 means 0x10 + 2 * @cpu. */
void vt_perf_set_etm(struct vt_perf_converter *converter, uint32_t cpu, uint8_t trace_id,
                     const struct vt_etm_config *config);

/* Trace IDs are unique only among the CPUs that share a @sink. At first all share sink 0. */
void vt_perf_set_sink(struct vt_perf_converter *converter, uint32_t cpu, uint32_t sink);

/* Fills in @config's configr and thread id flags from a cs_etm event's perf_event_attr.config. */
void vt_etm_config_from_perf(struct vt_etm_config *config, uint64_t attr_config);

/* Where and when the kernel wrote a record. What its event does not ask for is 0, or -1 for @cpu.
 */
struct vt_perf_origin {
    uint64_t time; /* perf time */
    uint32_t pid;
    uint32_t tid;
    int32_t cpu;
};

/*
 * Adds one of the kernel's records, of @record->size contiguous bytes, and tells its @origin, which
 * may be NULL. It uses MMAP, MMAP2, COMM, FORK, EXIT, SWITCH, SWITCH_CPU_WIDE, ITRACE_START, LOST
 * and AUX_OUTPUT_HW_ID, and the trace within a SAMPLE. An AUX record is the caller's to pair with
 * its bytes. False if the record is malformed.
 */
bool vt_perf_add_record(struct vt_perf_converter *converter, const struct perf_event_header *record,
                        struct vt_perf_origin *origin);

/* What was there before the events were, at perf time @time. Add a thread before its maps. */
void vt_perf_add_thread(struct vt_perf_converter *converter, uint64_t time, uint32_t pid,
                        uint32_t tid, const char *name);
void vt_perf_add_mapping(struct vt_perf_converter *converter, uint64_t time,
                         struct vt_perf_mapping mapping);

/* From @at.time, @at.cpu runs thread @at.tid, or none if that is 0. */
void vt_perf_add_switch(struct vt_perf_converter *converter, struct vt_perf_origin at);

/*
 * Call after each pass over all the rings. Records wait for one more pass, and are then applied in
 * order of time, since one ring may hold a fork and another the child's maps.
 */
void vt_perf_end_round(struct vt_perf_converter *converter);

/* Writes all that is held back, records and trace. Call only when every ring is drained and off. */
void vt_perf_flush(struct vt_perf_converter *converter);

/* Trace that is added from now on starts a new span in each stream: a burst, for one. */
void vt_perf_begin_span(struct vt_perf_converter *converter, enum vt_quality quality,
                        double weight);

/* The bytes of trace that have been written, and the recording's earliest and latest times. */
struct vt_perf_totals {
    uint64_t trace_bytes;
    uint64_t first_ns;
    uint64_t last_ns;
};

struct vt_perf_totals vt_perf_totals(const struct vt_perf_converter *converter);
