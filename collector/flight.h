/*
 * The flight recorder: holds the newest trace in memory, compressed, and writes it only when asked.
 * Everything else that a recording needs goes to the file as usual.
 */
#pragma once

#include "lib/recording/writer.h"

struct vt_flight;

/* From now on @writer's trace and samples come here, and about @size bytes of them are kept. */
struct vt_flight *vt_flight_new(struct vt_writer *writer, uint64_t size);
void vt_flight_free(struct vt_flight *flight);

/* Discards nothing until the next save. Any thread may call it. */
void vt_flight_hold(struct vt_flight *flight);

/* Writes the newest of what began before @time_ns. */
void vt_flight_save(struct vt_flight *flight, uint64_t time_ns);
