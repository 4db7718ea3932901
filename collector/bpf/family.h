/* The target's processes and the files that they run, found by looking in /proc now and then. */
#pragma once

#include "collector/session.h"

struct vt_code_range {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    const struct vt_stored_file *file;
};

struct vt_relative {
    pid_t pid;
    bool before_exec; /* it is still a copy of vtrace */
    GPtrArray *files; /* struct vt_stored_file: all that it has mapped, or is about to */
    GArray *ranges;   /* struct vt_code_range */
    long size;        /* of its code, when last looked at */
};

struct vt_family {
    struct vt_session *session;
    GPtrArray *members; /* struct vt_relative */
};

struct vt_family *vt_family_new(struct vt_session *session);
void vt_family_free(struct vt_family *family);

/* Takes in new processes and files, and forgets processes that have gone. */
void vt_family_scan(struct vt_family *family);

/* The range that holds @address in process @pid, or NULL. */
const struct vt_code_range *vt_family_locate(const struct vt_family *family, pid_t pid,
                                             uint64_t address);
