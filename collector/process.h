/* What /proc tells of a target. */
#pragma once

#include <sys/types.h>

#include "lib/image/store.h"

struct vt_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    dev_t device;
    ino_t inode;
    int protection; /* PROT_* */
    bool shared;
    char *path; /* "" if anonymous */
};

/* The struct vt_mapping of @pid, by address. */
GArray *vt_process_mappings(pid_t pid, GError **error);

/* The pid_t of each thread of @pid. Empty if it is gone. */
GArray *vt_process_threads(pid_t pid);

/* The thread's name, or "". Free it with g_free(). */
char *vt_process_thread_name(pid_t tid);

/*
 * Adds the file behind @mapping to @store, the vdso too, even if it has been deleted or is in
 * another mount namespace. NULL if there is no such file, or only one that is not what was mapped.
 */
const struct vt_stored_file *vt_process_store_mapping(pid_t pid, const struct vt_mapping *mapping,
                                                      struct vt_store *store);
