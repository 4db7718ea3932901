/* What probes learn from reading a function's machine code. */
#pragma once

#include "lib/image/image.h"

/* The file offset, as a uint64_t, of each return instruction of @function. */
GArray *vt_scan_returns(struct vt_image *image, const struct vt_function *function);

/* The `const struct vt_function *` whose addresses an IFUNC's @resolver takes. */
GPtrArray *vt_scan_resolver(struct vt_image *image, const struct vt_function *resolver);

/* Whether @function refers to the @size bytes at @slot from its stack or frame pointer. */
bool vt_scan_uses_slot(struct vt_image *image, const struct vt_function *function,
                       bool frame_pointer, int64_t slot, int64_t size);

/* Whether @function is seen to read an argument register before it writes it or makes a call. */
bool vt_scan_reads_register(struct vt_image *image, const struct vt_function *function,
                            unsigned dwarf_number);

struct vt_result_use {
    unsigned callers;
    bool used;
};

/*
 * Looks for calls of @function among the file offsets from @start to @end, and whether what follows
 * one reads the result: from the first vector register if @floating, else from the first integer
 * one. @passes_on tells whether the function at an offset has such a result of its own.
 */
void vt_scan_result_use(struct vt_image *image, const struct vt_function *function, bool floating,
                        uint64_t start, uint64_t end,
                        bool (*passes_on)(struct vt_image *image, uint64_t file_offset,
                                          bool floating),
                        struct vt_result_use *use);
