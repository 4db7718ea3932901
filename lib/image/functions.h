/* An image's table of functions, for lib/image alone. Only the names change once it is built. */
#pragma once

#include "lib/image/symbols.h"

struct vt_function_details {
    uint32_t first_mark; /* its aliases are the marks from here on that start at its entry */
    uint32_t first_part; /* in @grouped_parts */
    uint32_t part_count;
    char *symbol; /* both are made on first use */
    char *name;
};

struct vt_function_table {
    GArray *marks; /* by start, then by kind */
    size_t count;
    struct vt_function *functions;
    struct vt_function_details *details;
    size_t part_count;
    struct vt_function_part *parts; /* by start, and never overlapping */
    struct vt_function_part *grouped_parts;
};

struct vt_function_table *vt_image_function_table(struct vt_image *image);
