/*
 * A command that is forked, and then waits just before its exec until the sources are ready.
 *
 * It inherits vtrace's signals, descriptors and environment exactly as vtrace received them.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

typedef struct vt_launch {
    pid_t pid;
    char *executable;
    int go_fd;                    /* closing it unused ends the child */
    int result_fd;                /* ends at the exec, or gives its errno */
    const struct vt_agent *agent; /* NULL unless the target is a JVM that can take it */
} vt_launch;

/* Looks @name up as a shell would. On failure *@status is what a shell would exit with. */
bool vt_launch_find(struct vt_launch *launch, const char *name, int *status, GError **error);

bool vt_launch_fork(struct vt_launch *launch, char **command, GError **error);

/* Allows the calling process to trace the child. */
bool vt_launch_admit(struct vt_launch *launch, GError **error);

/* Lets the child exec. */
void vt_launch_release(struct vt_launch *launch);

/* Whether the exec worked. Call it once @result_fd is readable. */
bool vt_launch_result(struct vt_launch *launch, GError **error);

void vt_launch_close(struct vt_launch *launch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vt_launch, vt_launch_close)
