/*
 * The recording file, as docs/format.md specifies it.
 *
 * Every structure here is little-endian and has no implicit padding. Once released, a number keeps
 * its meaning and a record only grows at its end: a reader zero-fills what an older writer left
 * out, and skips kinds that it does not know. Ids start at 1, and 0 means none. Times are
 * nanoseconds on one clock for the whole recording.
 */
#pragma once

#include <stdint.h>

#define VT_FORMAT_MAGIC "\x89VTRACE\n"
#define VT_FORMAT_VERSION 1

/* The most that a chunk may hold, once decompressed. */
#define VT_CHUNK_MAX_SIZE (64U << 20)

struct vt_file_header {
    char magic[8];
    uint32_t version;
    uint32_t reserved;
};

enum vt_chunk_kind {
    VT_CHUNK_RECORDS = 1, /* sideband records, which a reader loads when it opens the file */
    VT_CHUNK_FILE,        /* bytes of file @id at offset @position: code, symbols, unwind tables */
    VT_CHUNK_DEBUG,       /* the same, but only lines, inlining and types need them */
    VT_CHUNK_TRACE,       /* piece number @position of stream @id, from a sync point */
    VT_CHUNK_EVENTS,      /* the events (events.h) within that piece, written before or after it */
    VT_CHUNK_HITS,        /* samples that a probe took outside the trace, to be joined by order */
    VT_CHUNK_OPERANDS = 0x10, /* those (memory.h) of a piece that lies in a window of --memory */
};

/* Followed by @stored_size bytes: one zstd frame, with a checksum, of @size bytes. */
struct vt_chunk_header {
    uint32_t kind;
    uint32_t id;
    uint64_t position;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t count; /* instructions in a piece of trace, or samples among events; 0 if unknown */
    uint32_t size;
    uint32_t stored_size;
    uint32_t flags;
    uint32_t crc; /* CRC-32 of the fields above */
};

/* Kinds from 0x100 are hardware trace's, from 0x200 the probes', and from 0x300 the reports'. */
enum vt_record_kind {
    VT_RECORD_START = 1,
    VT_RECORD_END,
    VT_RECORD_PROPERTY,
    VT_RECORD_FILE,
    VT_RECORD_MAP,
    VT_RECORD_CODE,
    VT_RECORD_SYMBOL,
    VT_RECORD_THREAD,
    VT_RECORD_EXIT,
    VT_RECORD_STREAM,
    VT_RECORD_SPAN,
    VT_RECORD_GAP,
};

/* Followed by the fixed part, one of the structures below, and then the tail. */
struct vt_record_header {
    uint16_t kind;
    uint16_t fixed_size;
    uint32_t tail_size;
};

enum vt_arch {
    VT_ARCH_X86_64 = 1,
    VT_ARCH_AARCH64,
};

enum vt_source {
    VT_SOURCE_NONE,
    VT_SOURCE_SOFT,
    VT_SOURCE_INTEL_PT,
    VT_SOURCE_CORESIGHT,
};

struct vt_start_record {
    uint64_t time_ns;
    uint64_t realtime_ns; /* the same moment, since 1970 */
    uint32_t source;      /* enum vt_source */
    uint32_t pid;
};

/* Closes the recording: without it the file was cut short. Tail: why tracing ended, as text. */
struct vt_end_record {
    uint64_t time_ns;
    uint32_t flags;
    uint32_t overhead_ppm; /* under a budget, the slowdown that was observed */
};

/* Tracing stopped before it was meant to, at the size limit for one. */
#define VT_END_EARLY 1

/* VT_RECORD_PROPERTY has no fixed part. Tail: a key, a NUL and a value; "command", "cpu"... */

/*
 * An ELF file or a raw image. Its bytes come in VT_CHUNK_FILE and VT_CHUNK_DEBUG chunks, and those
 * that never come read as zero. Tail: the path, as the target saw it.
 */
struct vt_file_record {
    uint32_t id;
    uint32_t flags;
    uint64_t size;
    uint32_t debug_file; /* holds this file's separate symbols and DWARF */
    uint32_t alt_file;   /* holds the DWARF that dwz moved out of this file */
    uint32_t build_id_size;
    uint8_t build_id[28];
};

#define VT_FILE_MISSING 1 /* only its name is known */
#define VT_FILE_RAW 2     /* plain machine code */

/*
 * From @time_ns, executable addresses in address space @space show @file. An exec or a fork makes a
 * new space, which starts empty. At time T an address means the last map or code record at or
 * before T that covers it or, if there is none, the first after T. A piece of a soft stream is
 * decoded wholly at its start time.
 */
struct vt_map_record {
    uint64_t time_ns;
    uint64_t address;
    uint64_t size;
    uint64_t file_offset;
    uint32_t space;
    uint32_t file;
};

/* Like a map, for code that no file holds. Tail: the bytes. */
struct vt_code_record {
    uint64_t time_ns;
    uint64_t address;
    uint32_t space;
    uint32_t reserved;
};

/* Names a range of generated code. Tail: the name. */
struct vt_symbol_record {
    uint64_t time_ns;
    uint64_t address;
    uint32_t size;
    uint32_t space;
};

/* From @time_ns, thread @tid runs in @space. Tail: its name from then on. */
struct vt_thread_record {
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint32_t space;
    uint32_t reserved;
};

struct vt_exit_record {
    uint64_t time_ns;
    uint64_t fault_address; /* the instruction at which @signal killed the thread, if known */
    uint32_t tid;
    uint32_t signal;
};

/*
 * A stream holds one thread's trace in one space or, if @tid is 0, one CPU's. A timestamp t in it
 * means time_zero + (t * time_mult >> time_shift). Tail: the hardware's configuration.
 */
struct vt_stream_record {
    uint32_t id;
    uint16_t source; /* enum vt_source */
    uint16_t arch;   /* enum vt_arch */
    uint32_t tid;
    uint32_t space;
    uint32_t cpu;
    uint32_t time_shift;
    uint64_t time_mult;
    uint64_t time_zero;
};

enum vt_quality {
    VT_QUALITY_EXACT,
    VT_QUALITY_ESTIMATED, /* a burst, whose counts stand for @weight times as many */
    VT_QUALITY_INFERRED,
};

/*
 * Piece @position of @stream does not continue the one before: a new span starts there. A stream
 * with no span record is one exact span. Tail: the return addresses on the stack at that point,
 * innermost first, 8 bytes each, as far as they are known.
 */
struct vt_span_record {
    uint64_t position;
    double weight;
    uint32_t stream;
    uint32_t quality; /* enum vt_quality */
};

/* Thread @tid, or whatever ran in @stream, went untraced from @time_ns. Tail: the cause. */
struct vt_gap_record {
    uint64_t time_ns;
    uint32_t tid;
    uint32_t stream;
};
