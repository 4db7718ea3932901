/* Where a function's machine code calls, or jumps to, other functions. */
#pragma once

#include "lib/image/image.h"

struct vt_call_site {
    uint64_t file_offset;
    uint64_t next_offset;
    bool tail;
    const struct vt_function *callee; /* NULL if the call is indirect */
};

/* The struct vt_call_site of @function. An indirect jump is not one: it may be a `switch`. */
GArray *vt_function_calls(struct vt_image *image, const struct vt_function *function);

/* The name that @callee is called by, without a stub's "@plt". Free it with g_free(). */
char *vt_callee_name(struct vt_image *image, const struct vt_function *callee);
