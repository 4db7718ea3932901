/*
 * Threads, address spaces and CPUs over time, as records of a recording.
 *
 * Changes arrive out of order, since each CPU has its own ring. They wait in a queue, and are
 * applied by time; those with equal times keep the order in which they came.
 */
#pragma once

#include "lib/perf/converter.h"

struct vt_tasks;

enum vt_task_change_kind {
    VT_TASK_FORK,
    VT_TASK_NAME,
    VT_TASK_EXEC,
    VT_TASK_EXIT,
    VT_TASK_MAP,
    VT_TASK_SWITCH,
};

struct vt_task_change {
    enum vt_task_change_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    union {
        struct {
            uint32_t pid;
            uint32_t tid;
            bool shares_maps;
        } parent;
        char name[32];
        struct vt_map_record map;
        uint32_t cpu;
    };
};

struct vt_tasks *vt_tasks_new(struct vt_writer *writer);
void vt_tasks_free(struct vt_tasks *tasks);

void vt_tasks_queue(struct vt_tasks *tasks, const struct vt_task_change *change);

/* Applies the changes up to and including @time_ns. */
void vt_tasks_apply(struct vt_tasks *tasks, uint64_t time_ns);
