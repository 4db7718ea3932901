/* What /proc tells of a target. */
#pragma once

#include <sys/types.h>

#include "lib/image/store.h"

struct vt_vma {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    dev_t device;
    ino_t inode;
    int protection; /* PROT_* */
    bool shared;
    char *path; /* "" if anonymous */
};

/* /proc/@pid/@name, opened close-on-exec; and read whole, or NULL. @size may be NULL. */
int vt_process_open(pid_t pid, const char *name, int flags);
char *vt_process_file(pid_t pid, const char *name, gsize *size);

/* Opens @path as @pid would see it, with no way out of its root. */
int vt_process_open_within(pid_t pid, const char *path, int flags);

/* Reads all @size bytes at @address, or fails. */
bool vt_process_read(pid_t pid, uint64_t address, void *out, size_t size);

/* The fields of its status file, from name to text. Empty if it is gone. */
GHashTable *vt_process_status(pid_t pid);

/* The last number in such a field, or 0. */
long vt_status_number(GHashTable *status, const char *name);

/* As ps shows it: 'R', 'S'..., and 'X' if it is gone. */
char vt_process_state(pid_t tid);

/* The system call that the thread is blocked in, or -1. */
long vt_process_syscall(pid_t tid);

/* The CPU time of a whole process, and of one thread as of its last pause. */
uint64_t vt_process_cpu_ns(pid_t pid);
uint64_t vt_process_thread_cpu_ns(pid_t tid);

/* The pid_t of each child. */
GArray *vt_process_children(pid_t pid);

/* The struct vt_vma of @pid, by address. */
GArray *vt_process_mappings(pid_t pid, GError **error);

/* The pid_t of each thread of @pid. Empty if it is gone. */
GArray *vt_process_threads(pid_t pid);

/* The thread's name, or "". Free it with g_free(). */
char *vt_process_thread_name(pid_t tid);

/*
 * Adds the file behind @mapping to @store, the vdso too, even if it has been deleted or is in
 * another mount namespace. NULL if there is no such file, or only one that is not what was mapped.
 */
const struct vt_stored_file *vt_process_store_mapping(pid_t pid, const struct vt_vma *mapping,
                                                      struct vt_store *store);
/* The same for a mapped file, which @rights from earlier still reach when the process is gone. */
const struct vt_stored_file *vt_process_store_file(pid_t pid, const struct vt_vma *mapping,
                                                   struct vt_rights *rights,
                                                   struct vt_store *store);

/* The same for all its code. Returns each struct vt_image once, the executable's first. */
GPtrArray *vt_process_images(pid_t pid, struct vt_store *store, GError **error);

/* Its root, and the user and groups that it opens files as. */
struct vt_rights *vt_process_rights(pid_t pid);
