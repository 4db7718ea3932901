/* The stepper's own reading of /proc/TID/maps and /proc/TID/mem. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct vt_step_map {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    char path[PATH_MAX];
};

bool vt_step_find_map(pid_t tid, uint64_t address, struct vt_step_map *map);
int vt_step_open_memory(pid_t tid);
