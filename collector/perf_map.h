/* Names for generated code, from the /tmp/perf-PID.map file that JIT compilers write for perf. */
#pragma once

#include <sys/types.h>

#include "lib/recording/writer.h"

/* Copies the map of the process that @tid is in, if it has one, into address space @space. */
void vt_perf_map_record(pid_t tid, uint32_t space, struct vt_writer *writer);
