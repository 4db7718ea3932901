/*
 * Where a recording goes. It is written under a temporary name until tracing has started, so that
 * a run that never starts leaves the earlier recordings as they were.
 */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

typedef struct vt_destination {
    int fd;
    const char *path;
    char *temporary; /* NULL for a device, which is written in place */
} vt_destination;

bool vt_destination_open(struct vt_destination *destination, const char *path, GError **error);

/* The smaller of 4 GiB and half the room that is left. */
uint64_t vt_destination_default_limit(const struct vt_destination *destination);

/* Gives the recording its name. One that had it becomes PATH.old. */
bool vt_destination_commit(struct vt_destination *destination, GError **error);

/* Removes the file unless it was committed, by this process or another. */
void vt_destination_close(struct vt_destination *destination);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vt_destination, vt_destination_close)
