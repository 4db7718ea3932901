/*
 * Source positions, from DWARF. The first call opens it, which can take tens of milliseconds.
 *
 * Names live as long as their image, and within one image equal paths are the same pointer.
 */
#pragma once

#include "lib/image/image.h"

struct vt_line {
    const char *file; /* joined to the directory of the compilation */
    uint32_t line;
    uint32_t discriminator;
    uint64_t start; /* the stretch of code, around the one asked for, that has this position */
    uint64_t end;
};

/* The innermost position: in inlined code, that of the inlined function. False if unknown. */
bool vt_image_line(struct vt_image *image, uint64_t file_offset, struct vt_line *line);

/* A `struct vt_line` for each stretch of code in the image. */
GArray *vt_image_all_lines(struct vt_image *image);

struct vt_source_frame {
    const char *function;
    const char *symbol; /* as the linker would spell it */
    const char *file;   /* NULL if unknown */
    uint32_t line;
    uint32_t discriminator;
    uint32_t first_line; /* where the function is declared */
};

/*
 * The inlined functions at @file_offset, innermost first, and last the real function, whose line is
 * that of the outermost inlined call. Stores the last @capacity of them, and returns how many.
 */
size_t vt_image_frames(struct vt_image *image, uint64_t file_offset, struct vt_source_frame *frames,
                       size_t capacity);
