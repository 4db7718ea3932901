/*
 * Appends to a recording. Any thread may call it, and each compresses its own chunks.
 *
 * Records are batched, and reach the file before any chunk that is added after them. The first
 * failure sticks: later trace is dropped, so that the file stays whole up to that point.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/recording/records.h"

struct vt_writer;

/* Called once, from whichever thread met the failure. A full file is VT_ERROR_LIMIT. */
typedef void vt_writer_failed_fn(const GError *error, void *data);

/* Takes over @fd, an empty file. @max_size is in bytes, or 0 for no limit. */
struct vt_writer *vt_writer_new(int fd, uint64_t max_size, vt_writer_failed_fn *failed, void *data);

/* Takes records, events and hits as they come, from any thread, in place of a file. */
struct vt_tap {
    void (*record)(const struct vt_record *record, void *data);
    void (*chunk)(const struct vt_chunk_header *header, struct vt_cursor bytes, void *data);
    void *data;
};

/* A writer that keeps nothing. */
struct vt_writer *vt_writer_new_live(const struct vt_tap *tap);
bool vt_writer_is_live(const struct vt_writer *writer);

/* Writes what is batched, and frees @writer. Returns false if anything at all was dropped. */
bool vt_writer_close(struct vt_writer *writer, GError **error);

/* Hardly compresses, for a recording that is read once and thrown away. Call it first. */
void vt_writer_hurry(struct vt_writer *writer);

/* An id for a file, a space, a stream or a site, which no other has. */
uint32_t vt_writer_new_id(struct vt_writer *writer);

void vt_writer_record(struct vt_writer *writer, unsigned kind, const void *fixed, size_t fixed_size,
                      const void *tail, size_t tail_size);

/* A record whose tail is @text. */
void vt_writer_text_record(struct vt_writer *writer, unsigned kind, const void *fixed,
                           size_t fixed_size, const char *text);

void vt_writer_property(struct vt_writer *writer, const char *key, const char *value);

/* Adds @size bytes as one chunk. The writer fills in the sizes and the checksum of @header. */
bool vt_writer_chunk(struct vt_writer *writer, struct vt_chunk_header header, const void *data,
                     size_t size);

/* Sends trace, events and hits to @divert, compressed and with their header, in place of the file.
 */
typedef void vt_writer_divert_fn(const void *chunk, size_t size, void *data);
void vt_writer_divert(struct vt_writer *writer, vt_writer_divert_fn *divert, void *data);

/* Adds such a chunk after all. */
bool vt_writer_stored_chunk(struct vt_writer *writer, const struct vt_chunk_header *chunk);

/* Writes the batched records now. */
void vt_writer_flush(struct vt_writer *writer);

struct vt_writer_totals {
    uint64_t bytes;
    uint64_t instructions; /* as far as the chunks' headers tell */
    uint64_t samples;
    uint64_t gaps;
    uint64_t threads;
    uint64_t last_trace_ns;
};

struct vt_writer_totals vt_writer_totals(struct vt_writer *writer);
