/* Finds the target's hot functions from ticks of its CPU clock, and takes them in turn. */
#pragma once

#include "collector/bpf/family.h"
#include "collector/bpf/program.h"

struct vt_hot_function {
    const struct vt_stored_file *file;
    const struct vt_function *function;
    pid_t pid; /* the process in which it was last seen */
    double heat;
    double turns;
};

struct vt_hot;

struct vt_hot *vt_hot_new(struct vt_bpf *bpf, const struct vt_family *family);
void vt_hot_free(struct vt_hot *hot);

void vt_hot_tick(struct vt_hot *hot, pid_t pid, uint64_t address);

/* The function whose turn it is, or NULL. Hotter ones get more turns. */
const struct vt_hot_function *vt_hot_next(struct vt_hot *hot);
