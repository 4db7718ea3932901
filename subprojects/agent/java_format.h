/*
 * What the JVMTI agent says, which is also what the recording keeps: see docs/format/java.md.
 *
 * The agent connects to the socket that its options name, and sends records as format.h frames
 * them. vtrace fills in the stamp of each, and trusts nothing in any.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Body: the address of the bytecode that the interpreter is about to dispatch to. */
#define VT_EVENT_JAVA_ANCHOR 0x60

#define VT_JAVA_MAX_RECORD (16U << 20)

enum vt_java_record_kind {
    VT_RECORD_JAVA_CLASS = 0x600,
    VT_RECORD_JAVA_CODE,
    VT_RECORD_JAVA_THREAD,
    VT_RECORD_JAVA_NOTICE, /* never in a recording. Tail: what the agent cannot do */
};

/* The start of each fixed part. */
struct vt_java_stamp {
    uint64_t time_ns;
    uint32_t pid;
    uint32_t reserved;
};

/* Tail: its name and its source file's, each with a NUL; the callees; the methods. */
struct vt_java_class_record {
    struct vt_java_stamp stamp;
    uint32_t callee_count;
    uint32_t method_count;
};

/* A method that the class's constant pool refers to. They are in order of @index. */
struct vt_java_callee {
    uint32_t index;
    uint32_t class_hash;
    uint32_t method_hash; /* of its name and then its descriptor */
};

/* Followed by its name and descriptor, each with a NUL; its bytecodes; its lines. */
struct vt_java_method_entry {
    uint64_t id;
    uint64_t address; /* of the bytecodes that the interpreter runs, or 0 */
    uint16_t size;
    uint16_t line_count;
    uint32_t flags; /* as in a class file */
};

#define VT_JAVA_STATIC 0x8
#define VT_JAVA_NATIVE 0x100

struct vt_java_line {
    uint16_t bci;
    uint16_t line;
};

enum vt_java_code_kind {
    VT_JAVA_COMPILED = 1, /* tail: its places */
    VT_JAVA_UNLOADED,
    VT_JAVA_STUB,    /* tail: its name */
    VT_JAVA_CODELET, /* a part of the interpreter. Tail: its name, or its bytecode's */
    VT_JAVA_COPY,    /* from vtrace, under hardware trace. Tail: the bytes that are now there */
};

struct vt_java_code_record {
    struct vt_java_stamp stamp;
    uint64_t address;
    uint64_t method;
    uint32_t size;
    uint32_t kind;  /* enum vt_java_code_kind */
    uint64_t entry; /* where a compiled method has its arguments and no frame yet, or 0 */
};

/* Describes the code from the previous place up to @end. Followed by @depth frames. */
struct vt_java_place_entry {
    uint32_t end;
    uint32_t depth;
};

/* Innermost first. */
struct __attribute__((packed)) vt_java_frame_entry {
    uint64_t method;
    int32_t bci; /* negative in a prologue */
};

/* Tail: its name. */
struct vt_java_thread_record {
    struct vt_java_stamp stamp;
    uint32_t tid;
    uint32_t reserved;
};

#define VT_JAVA_HASH_START 2166136261U

/* FNV-1a, in which `/` counts as `.`. */
static inline uint32_t vt_java_hash(uint32_t hash, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)(text[i] == '/' ? '.' : text[i])) * 16777619U;
    return hash;
}
