/*
 * Finds the files of code that another tool's recording only names, and stores them.
 *
 * It looks under --symfs or else at the path itself, then in perf's build-id cache, and then asks
 * debuginfod. It takes only regular ELF files, and none that is known to be another build.
 */
#pragma once

#include "decoder/import/import.h"

#define VT_BUILD_ID_SIZE 20

/* perf pads a short build ID with zeros and cuts a long one, so they are compared that way. */
struct vt_build_id {
    uint8_t bytes[VT_BUILD_ID_SIZE];
    size_t size; /* 0 if not known */
};

struct vt_build_id vt_build_id(const uint8_t *bytes, size_t size);

struct vt_wanted_file {
    const char *path; /* on the traced machine */
    const char *copy; /* where the recording says that a copy is, or NULL */
    struct vt_build_id build_id;
    uint64_t inode; /* 0 if not known */
};

struct vt_finder *vt_finder_new(struct vt_import *import);
void vt_finder_free(struct vt_finder *finder);

/* Notes the build ID of @path, for maps that do not give one. */
void vt_finder_expect(struct vt_finder *finder, const char *path, struct vt_build_id build_id);

/* Never NULL: a file that is not found is stored as missing. */
const struct vt_stored_file *vt_finder_find(struct vt_finder *finder,
                                            const struct vt_wanted_file *wanted);

/* The same for a converter, with the finder as its data. */
vt_perf_file_fn vt_finder_mapping;
