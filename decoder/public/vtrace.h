/*
 * libvtrace: your own analysis of a vtrace recording.
 *
 * Set the callbacks that you need and call vtrace_read(). They come on the calling thread, in order
 * for each traced thread. Pointers to bytes are good only during a callback; all others until
 * vtrace_read() returns, and equal things have equal pointers. Text is the target's own, and may
 * hold any byte. Structures only ever grow at their end.
 */
#ifndef VTRACE_H
#define VTRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An instruction. */
struct vtrace_place {
    const char *function;
    const char *module;
    uint64_t address; /* as objdump shows it */
    const char *file; /* NULL without line information */
    uint32_t line;
    void *data; /* yours, and NULL at first */
};

/* An acyclic walk through one function, from its entry or a loop header to a return or back edge.
 */
struct vtrace_path {
    struct vtrace_place *const *places; /* its instructions, without those of its callees */
    size_t count;
    void *data; /* yours, and NULL at first */
};

/* A sampled argument, result or variable. The next path of the same function is the one it is on.
 */
struct vtrace_value {
    const char *function;
    const char *name;
    const char *text; /* as reports show it; good only during the callback */
    double number;    /* NaN for text, and for a value that could not be read */
};

/* A load or a store, under `vtrace record --memory`. */
struct vtrace_access {
    struct vtrace_place *place;
    uint64_t address;
    size_t size;
    bool reads;
    bool writes;
    const uint8_t *before; /* the bytes that it found, or NULL if they were not recorded */
    const uint8_t *after;  /* those that a store left, likewise */
};

/* Arithmetic on @lanes pairs of numbers, each of @size bytes, under `vtrace record --memory`. */
struct vtrace_operation {
    struct vtrace_place *place;
    const char *name; /* add, subtract, multiply, divide, root, and, or, xor or shift */
    bool is_float;
    size_t size;
    size_t lanes;
    const uint64_t *left; /* the bits of each lane; a root has only a right operand */
    const uint64_t *right;
};

struct vtrace_context {
    void *data; /* as given to vtrace_read() */
    uint32_t tid;
    double weight; /* how many this one stands for: 1 unless it comes from a sample or a burst */
};

struct vtrace_callbacks {
    size_t size; /* sizeof(struct vtrace_callbacks) */
    void (*path)(const struct vtrace_context *context, struct vtrace_path *path);
    void (*value)(const struct vtrace_context *context, const struct vtrace_value *value);
    void (*access)(const struct vtrace_context *context, const struct vtrace_access *access);
    void (*operation)(const struct vtrace_context *context,
                      const struct vtrace_operation *operation);
    /* Comes last, while places and paths can still be read. @exact is false after any gap. */
    void (*finish)(void *data, bool exact);
};

/*
 * Reads anything that `vtrace report -i` takes. Returns NULL, or else a message that names the
 * cause, for you to free().
 */
char *vtrace_read(const char *path, const struct vtrace_callbacks *callbacks, void *data);

#ifdef __cplusplus
}
#endif
#endif
