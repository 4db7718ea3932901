/* The points in hardware trace at which a decoder can start: Intel PT's PSB, ETMv4's A-sync. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/recording/format.h"

/* The longest that a sync point is. */
#define VT_SYNC_SIZE 16

/* The offset of the first sync point at or after @from, or @size. */
size_t vt_find_sync(enum vt_source source, const uint8_t *data, size_t size, size_t from);

/* The 56 bits of the TSC packet that goes with the PSB at @data, if it has one. */
bool vt_psb_timestamp(const uint8_t *data, size_t size, uint64_t *tsc);

/*
 * Whether decoding from the A-sync at @data loses nothing: an address and a context, or an
 * overflow, follow it before any branch. A trace unit may also give them only after the next
 * branch.
 */
bool vt_a_sync_is_complete(const uint8_t *data, size_t size);
