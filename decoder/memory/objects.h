/*
 * Which data object an address belongs to. A heap block belongs to its allocation site until
 * another block takes its place.
 */
#pragma once

#include "decoder/memory/accesses.h"

enum vt_object_kind {
    VT_OBJECT_UNKNOWN,
    VT_OBJECT_STACK,
    VT_OBJECT_GLOBAL,
    VT_OBJECT_MODULE, /* data of @file that no symbol names */
    VT_OBJECT_HEAP,   /* allocated by the call that returns to @offset in @file */
};

struct vt_object {
    enum vt_object_kind kind;
    uint32_t number; /* dense, from 0 */
    const struct vt_file *file;
    uint64_t offset;
    const char *symbol; /* a global's, as the linker spells it */
};

struct vt_objects;

struct vt_objects *vt_objects_new(const struct vt_model *model);
void vt_objects_free(struct vt_objects *objects);

/* From the analysis's event(). */
void vt_objects_note(struct vt_objects *objects, const struct vt_accesses *accesses,
                     const struct vt_flow_event *event);

/* It lives as long as @objects. */
const struct vt_object *vt_objects_find(struct vt_objects *objects,
                                        const struct vt_accesses *accesses, uint64_t address);

/* Whether the heap outgrew its map, so that some blocks are of no known object. */
bool vt_objects_overflowed(const struct vt_objects *objects);
