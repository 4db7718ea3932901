/* A site: one instruction, and the values to read just before it runs. */
#pragma once

#include <capture.h>

#include "lib/image/image.h"
#include "lib/probe/field.h"
#include "lib/recording/records.h"
#include "lib/recording/writer.h"

#define VT_RECORD_SITE 0x200
/* The same for a metric's site, whose samples are no value profile's. Its uses follow it. */
#define VT_RECORD_METRIC_SITE 0x240
#define VT_RECORD_SITE_USES 0x241
/* From here on the site is probed only at times. Its fixed part is the site's id. */
#define VT_RECORD_SITE_SAMPLED 0x243

/* A default site reads no more of the stack than this, from the stack pointer up. */
#define VT_DEFAULT_STACK_BYTES 64

enum vt_site_kind {
    VT_SITE_ENTRY = 1, /* fires when the function is entered, not when it loops to its start */
    VT_SITE_RETURN,    /* at a return instruction */
    VT_SITE_INSIDE,    /* a line, an inlined copy or a USDT probe */
};

/* Tail: the fields, as docs/format/values.md gives them. */
struct vt_site_record {
    uint32_t id;
    uint32_t file;
    uint64_t file_offset;
    uint32_t kind; /* enum vt_site_kind */
    uint32_t flags;
};

#define VT_SITE_REQUESTED 1 /* by --value */

/* What a block of a metric program does at a site: see lib/metrics/places.h. */
struct vt_site_use {
    uint16_t block;
    uint16_t flags;
};

/* Tail: the site's name, a NUL, and each struct vt_site_use. */
struct vt_site_uses_record {
    uint32_t site;
    uint32_t cost_ns; /* of a hit, to the target */
};

struct vt_site {
    enum vt_site_kind kind;
    uint64_t file_offset;
    struct vt_plan plan; /* empty in a site that was read from a recording */
    GArray *fields;      /* struct vt_field */
    bool requested;
    uint64_t semaphore; /* the file offset of the 16-bit count that enables a USDT probe, or 0 */

    /* A metric's only. */
    GArray *uses; /* struct vt_site_use */
    char *name;   /* of its function */
    bool timed;   /* each hit needs its own timestamp */
    uint32_t cost_ns;
};

struct vt_site *vt_site_new(enum vt_site_kind kind, uint64_t file_offset);

/*
 * The scalar arguments at a function's entry, or the result at one of its returns, as DWARF
 * describes them. The plan follows no pointer. NULL if there is nothing to read.
 */
struct vt_site *vt_site_new_default(struct vt_image *image, enum vt_site_kind kind,
                                    uint64_t file_offset);
void vt_site_free(struct vt_site *site);
VT_DEFINE_AUTO(vt_site, vt_site_free)

static inline struct vt_field *vt_site_field(const struct vt_site *site, guint index)
{
    return &g_array_index(site->fields, struct vt_field, index);
}

/* The field of @site that @scope calls @name, or its first if @name is NULL; or NULL. */
const struct vt_field *vt_site_find_field(const struct vt_site *site, const char *scope,
                                          const char *name);

/* Describes @site, in file @file, to the recording. Returns the id that its samples carry. */
uint32_t vt_site_write(const struct vt_site *site, uint32_t file, struct vt_writer *writer);

/* The site in a VT_RECORD_SITE, whose fixed part goes to @fixed. NULL if it is malformed. */
struct vt_site *vt_site_read(const struct vt_record *record, struct vt_site_record *fixed);

/* Adds what a VT_RECORD_SITE_USES says to its @site. */
void vt_site_read_uses(struct vt_site *site, const struct vt_record *record);
