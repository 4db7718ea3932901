/* A site: one instruction, and the values to read just before it runs. */
#pragma once

#include <capture.h>

#include "lib/image/image.h"
#include "lib/recording/writer.h"

enum vt_site_kind {
    VT_SITE_ENTRY = 1, /* fires when the function is entered, not when it loops to its start */
    VT_SITE_RETURN,    /* at a return instruction */
    VT_SITE_INSIDE,    /* a line, an inlined copy or a USDT probe */
};

struct vt_site {
    enum vt_site_kind kind;
    uint64_t file_offset;
    struct vt_plan plan;
};

/*
 * The scalar arguments at a function's entry, or the result at one of its returns, as DWARF
 * describes them. The plan follows no pointer. NULL if there is nothing to read.
 */
struct vt_site *vt_site_new_default(struct vt_image *image, enum vt_site_kind kind,
                                    uint64_t file_offset);
void vt_site_free(struct vt_site *site);

/* Describes @site, in file @file, to the recording. Returns the id that its samples carry. */
uint32_t vt_site_write(const struct vt_site *site, uint32_t file, struct vt_writer *writer);
