/*
 * A recording in memory: its sideband, and an index of its trace.
 *
 * Opening reads every record and no trace. Nothing changes afterwards, so any thread may read it,
 * and whatever it returns lives as long as the model. Its text is raw: see vt_text_printable().
 */
#pragma once

#include "lib/image/recorded.h"
#include "lib/recording/reader.h"
#include "lib/recording/records.h"

/* An address space, as format.h versions it in time. */
struct vt_space;

/* Where code comes from: an image or, if that is NULL, one record of generated code. */
struct vt_file {
    uint32_t index; /* dense, generated code included */
    uint32_t id;    /* 0 for generated code */
    struct vt_image *image;
    const char *name; /* the module's: "libc.so.6", "[generated]" */
    /* Generated code only. Its file offsets are its addresses. */
    const uint8_t *bytes;
    const struct vt_space *space;
    struct vt_code_record code;
    size_t size;
    struct vt_java *java; /* set for a JVM's generated code, and for vt_model.bytecodes */
};

struct vt_map {
    uint64_t time_ns;
    uint64_t address;
    uint64_t size;
    uint64_t file_offset;
    const struct vt_file *file;
};

/* The addresses around one that all show the same file, at one time. */
struct vt_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address less this is its file offset */
    const struct vt_file *file;
};

struct vt_symbol {
    struct vt_symbol_record record;
    const char *name;
    struct vt_java_code *java; /* or NULL */
};

struct vt_thread {
    uint32_t index; /* in the model's list */
    uint32_t pid;
    uint32_t tid;
    const char *name;           /* its last, or "" */
    GArray *history;            /* struct vt_thread_record, by time */
    struct vt_exit_record exit; /* zero if it was not seen to end */
};

struct vt_span {
    struct vt_span_record record;
    struct vt_cursor returns;
};

struct vt_stream {
    uint32_t index; /* in the model's list */
    struct vt_stream_record record;
    struct vt_cursor config;
    GArray *pieces; /* struct vt_piece, by position */
};

struct vt_piece {
    const struct vt_stream *stream;
    const struct vt_chunk *trace;
    const struct vt_chunk *events;   /* or NULL */
    const struct vt_chunk *operands; /* NULL unless it lies in a window of --memory */
    const struct vt_span *span;      /* the one that it lies in, or NULL for the stream's first */
    bool starts_span;
    bool follows_hole; /* pieces before it are missing from the file */
};

struct vt_gap {
    uint64_t time_ns;
    uint32_t tid;    /* 0 if not known */
    uint32_t stream; /* its id, or 0 */
    const char *cause;
};

struct vt_model {
    struct vt_reader *reader;
    struct vt_images *images;
    struct vt_start_record start;
    struct vt_end_record end; /* if it was cut short, only the last time that is known */
    const char *end_reason;   /* NULL if it was cut short */
    GPtrArray *files;         /* struct vt_file with an image, in the order of their records */
    GPtrArray *threads;       /* struct vt_thread */
    GPtrArray *streams;       /* struct vt_stream */
    GArray *gaps;             /* struct vt_gap: those recorded, and damage to the file */
    GArray *records;          /* struct vt_record: every one of every kind, in file order */
    /* If a JVM was traced: what its agent told, and where its methods seem to lie. Else NULL. */
    struct vt_java *java;
    const struct vt_file *bytecodes;
};

/* Takes over @reader, even on failure. */
struct vt_model *vt_model_new(struct vt_reader *reader, GError **error);
void vt_model_free(struct vt_model *model);
VT_DEFINE_AUTO(vt_model, vt_model_free)

/* Each is NULL if the recording has no such thing. */
const char *vt_model_property(const struct vt_model *model, const char *key);
const struct vt_file *vt_model_file(const struct vt_model *model, uint32_t id);
const struct vt_thread *vt_model_thread(const struct vt_model *model, uint32_t tid);
const struct vt_space *vt_model_space(const struct vt_model *model, uint32_t id);

/* The id of the space that @thread runs in at @time_ns, or 0. */
uint32_t vt_thread_space(const struct vt_thread *thread, uint64_t time_ns);

/* The thread that @cpu runs at @time_ns or, if it runs none, the one nearest in time; or 0. */
uint32_t vt_model_tid_on(const struct vt_model *model, uint32_t cpu, uint64_t time_ns);

/* The recording's time for @timestamp in @stream. */
uint64_t vt_stream_time(const struct vt_stream *stream, uint64_t timestamp);

/* The code of @file from @file_offset on, as vt_image_code() gives it. */
const uint8_t *vt_file_code(const struct vt_file *file, uint64_t file_offset, size_t *size);

/* Every map and code record of @space, by time. */
const struct vt_map *vt_space_maps(const struct vt_space *space, size_t *count);

/* What @address means at @time_ns. False if it is never mapped, or @space is NULL. */
bool vt_space_find(const struct vt_space *space, uint64_t address, uint64_t time_ns,
                   struct vt_mapping *mapping);

/* Whether it is vt_model.bytecodes. */
static inline bool vt_file_is_bytecodes(const struct vt_file *file)
{
    return file->java && !file->space;
}
