/* A line on standard error, if that is a terminal, for work that takes over half a second. */
#pragma once

#include <stdint.h>

#include "lib/base/auto.h"

struct vt_progress;

/* @label, such as "decoding", must outlive it. */
struct vt_progress *vt_progress_new(const char *label);

/* Erases the line. */
void vt_progress_free(struct vt_progress *progress);
VT_DEFINE_AUTO(vt_progress, vt_progress_free)

/* Any thread may call it, as often as it likes. */
void vt_progress_set(struct vt_progress *progress, uint64_t done, uint64_t total);
