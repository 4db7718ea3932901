/*
 * A file's bytes at one fixed address, each block fetched on first use. Any thread may read them.
 *
 * They are a copy and not a mapping of the file, whose truncation would raise SIGBUS.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Fetches [@start, @end) to the same offsets of @file. Calls for one file never overlap. */
typedef bool vt_fetch_fn(void *source, uint8_t *file, uint64_t start, uint64_t end);

struct vt_contents {
    uint8_t *data;
    uint64_t size;
    uint8_t *block_states;
    vt_fetch_fn *fetch;
    void *source;
    GMutex lock;
};

/* Leaves the size 0 if @size is past all reason. */
void vt_contents_init(struct vt_contents *contents, uint64_t size, vt_fetch_fn *fetch,
                      void *source);
void vt_contents_clear(struct vt_contents *contents);

/* NULL unless all @size bytes are there. */
const uint8_t *vt_contents_get(struct vt_contents *contents, uint64_t offset, uint64_t size);
