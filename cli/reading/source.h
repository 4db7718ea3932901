/* Source files as they are on this machine, checked against the hashes that the recording holds. */
#pragma once

#include "cli/reading/reading.h"

struct vt_source_text {
    char *path;       /* where it was found */
    GPtrArray *lines; /* without their ends, and with tabs expanded; empty if it cannot be read */
    char *warning;    /* why the text is missing or may be wrong, or NULL */
};

struct vt_sources;

struct vt_sources *vt_sources_new(const struct vt_reading *reading);
void vt_sources_free(struct vt_sources *sources);
VT_DEFINE_AUTO(vt_sources, vt_sources_free)

/* Never NULL. It lives as long as @sources. */
const struct vt_source_text *vt_sources_get(struct vt_sources *sources, const char *path);

/* Line number @line, or NULL. */
const char *vt_source_line(const struct vt_source_text *text, uint32_t line);
