/* A site: one instruction, and the values to read just before it runs. */
#pragma once

#include <capture.h>

#include "lib/image/image.h"
#include "lib/probe/field.h"
#include "lib/recording/records.h"
#include "lib/recording/writer.h"

#define VT_RECORD_SITE 0x200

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

struct vt_site {
    enum vt_site_kind kind;
    uint64_t file_offset;
    struct vt_plan plan; /* empty in a site that was read from a recording */
    GArray *fields;      /* struct vt_field */
    bool requested;
    uint64_t semaphore; /* the file offset of the 16-bit count that enables a USDT probe, or 0 */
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

/* The field of @site that @scope calls @name, or NULL. */
const struct vt_field *vt_site_find_field(const struct vt_site *site, const char *scope,
                                          const char *name);

/* Describes @site, in file @file, to the recording. Returns the id that its samples carry. */
uint32_t vt_site_write(const struct vt_site *site, uint32_t file, struct vt_writer *writer);

/* The site in a VT_RECORD_SITE, whose fixed part goes to @fixed. NULL if it is malformed. */
struct vt_site *vt_site_read(const struct vt_record *record, struct vt_site_record *fixed);
