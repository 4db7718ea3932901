/*
 * What the agent told of a JVM: its methods, and which generated code is what.
 *
 * So that the flow layer can treat an interpreted method as it does any function, each has a place
 * in a file with no bytes. There a bytecode has a slot, with one offset for each machine
 * instruction that the interpreter spends on it.
 *
 * What is worked out on first use is for one thread at a time.
 */
#pragma once

#include "decoder/flow/dict.h"
#include "decoder/model.h"
#include "lib/image/lines.h"
#include "lib/java/class.h"
#include "lib/java/opcodes.h"

#define VT_SLOT_SIZE (1U << 16)
#define VT_NO_OPCODE (-1)

struct vt_bytecode {
    uint16_t bci;
    uint16_t line;
    uint8_t opcode;
    uint8_t kind; /* enum vt_insn_kind */
    bool catches; /* nothing but an exception leads here */
    uint16_t target_count;
    const uint16_t *targets; /* as indexes */
};

struct vt_java_class {
    const char *source; /* as in "java/util/Map.java" */
    uint32_t hash;
    struct vt_cursor callees;
};

struct vt_java_method {
    uint32_t number; /* dense; 0 stands for any that is not known, and has a slot for each opcode */
    uint32_t hash;   /* of its name and descriptor */
    const char *name;
    const struct vt_java_class *class;
    struct vt_class_method recorded;
    struct vt_java_method *namesake; /* the last one before it with the same hash */
    /* After vt_java_decode(). */
    const struct vt_bytecode *bytecodes;
    uint32_t count;
};

enum vt_codelet {
    VT_CODELET_NONE, /* it stays machine code, as the entry of a native method does */
    VT_CODELET_BYTECODE,
    VT_CODELET_ENTRY,
    VT_CODELET_RETURN,
    VT_CODELET_DEOPTIMISATION,
    VT_CODELET_SAFEPOINT,
    VT_CODELET_EXCEPTION,
};

struct vt_java_place {
    uint64_t end; /* an address */
    struct vt_cursor frames;
};

struct vt_java_code {
    enum vt_java_code_kind kind;
    uint64_t since_ns;
    uint64_t address;
    uint32_t size;
    const char *name;
    struct vt_cursor tail;
    bool passes_on; /* a stub on the way from a call to its method */

    enum vt_codelet codelet;
    int16_t opcodes[2]; /* some templates run two bytecodes */

    struct vt_java_method *method; /* if it is compiled */
    GArray *places;                /* struct vt_java_place, after vt_java_places() */
};

struct vt_java {
    uint32_t pid;
    const struct vt_file *file;
    GPtrArray *methods; /* by number */
    GPtrArray *codes;
    GArray *addresses; /* of each method's bytecodes, and then the method; sorted */
    GHashTable *thread_names;
    struct vt_dict by_id;
    struct vt_dict by_hash;
    struct vt_arena arena;
};

/* NULL if there are none of the agent's among the struct vt_record in @records. */
struct vt_java *vt_java_new(const GArray *records);
void vt_java_free(struct vt_java *java);

/* The generated code at @address in @file, or NULL. */
struct vt_java_code *vt_java_code_at(const struct vt_file *file, uint64_t address);

/* Whether @address in @code starts the stub through which it calls an interpreted method. */
bool vt_java_is_call_stub(const struct vt_java_code *code, const struct vt_file *file,
                          uint64_t address);

/* The places of compiled @code, and the index of the one that holds @address or their number. */
const GArray *vt_java_places(struct vt_java_code *code);
guint vt_java_place_at(struct vt_java_code *code, uint64_t address);

/* Reads a place's next frame, innermost first. *@index is -1 in a prologue. NULL at the end. */
struct vt_java_method *vt_java_next_frame(struct vt_java *java, struct vt_cursor *frames,
                                          int *index);

/* As vt_image_line() and vt_image_frames(), for a file that has @java. */
bool vt_java_line(const struct vt_file *file, uint64_t offset, struct vt_line *line);
size_t vt_java_frames(const struct vt_file *file, uint64_t offset, struct vt_source_frame *frames,
                      size_t capacity);

/* methods.c */

struct vt_java_method *vt_java_decode(struct vt_java *java, struct vt_java_method *method);

/* The index of the bytecode at @bci, or -1. */
int vt_java_index(struct vt_java *java, struct vt_java_method *method, int64_t bci);

/* The method whose bytecodes the interpreter has at @address, or NULL. */
struct vt_java_method *vt_java_find_bytecode(struct vt_java *java, uint64_t address, int *index);

/* What the invocation at @index names. False if that is not known, as for `invokedynamic`. */
bool vt_java_callee(const struct vt_java_method *method, int index, struct vt_java_callee *callee);

static inline uint64_t vt_java_offset(const struct vt_java_method *method, uint32_t index)
{
    return 1ULL << 60 | (uint64_t)method->number << 32 | (uint64_t)index * VT_SLOT_SIZE;
}

static inline uint32_t vt_java_index_at(uint64_t offset)
{
    return (uint32_t)offset / VT_SLOT_SIZE;
}

static inline struct vt_java_method *vt_java_method_at(const struct vt_java *java, uint64_t offset)
{
    uint32_t number = offset >> 32 & 0xfffffff;

    return java->methods->pdata[number < java->methods->len ? number : 0];
}

uint64_t vt_java_bci_at(struct vt_java *java, uint64_t offset);
