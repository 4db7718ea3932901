/* Collects the names that are nearest to a misspelt one. */
#pragma once

#include <glib.h>

#define VT_NEAREST_COUNT 4

struct vt_nearest {
    const char *wanted;
    char *names[VT_NEAREST_COUNT]; /* nearest first */
    unsigned distances[VT_NEAREST_COUNT];
};

void vt_nearest_offer(struct vt_nearest *nearest, const char *name);

/* "a, b or c", or NULL if nothing was offered. Frees the names; free the result with g_free(). */
char *vt_nearest_finish(struct vt_nearest *nearest);
