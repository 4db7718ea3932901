/* An object in the target: a variable or something reached from one. Hold the DWARF's lock. */
#pragma once

#include "lib/probe/expression.h"
#include "lib/probe/point.h"

struct vt_object {
    struct vt_variable whole; /* its place is that of the outermost object that holds this one */
    uint64_t bit_offset;      /* within that */
    uint32_t bit_size;        /* 0 unless it is a bit-field */
};

/* The address that the pointer @object holds, or the reason why that is unavailable. */
const char *vt_object_pointer(const struct vt_object *object, struct vt_term *address);

/* The fragment that holds @bits of @object, and where in it they start; or NULL. */
const struct vt_fragment *vt_object_fragment(const struct vt_object *object, uint64_t bits,
                                             uint64_t *bit_offset);

/* Why what no fragment holds is unavailable. */
const char *vt_object_why(const struct vt_object *object);

struct vt_object vt_object_member(struct vt_object record, const struct vt_member *member);

/* Each moves @object on, or fails with the reason. @name is what the user calls it so far. */
bool vt_object_follow(struct vt_dwarf *dwarf, struct vt_object *object, const char *name,
                      GError **error);
bool vt_object_access(struct vt_dwarf *dwarf, struct vt_object *object,
                      const struct vt_accessor *access, const char *name, GError **error);
