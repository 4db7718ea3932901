/* The supervisor process, as the front end sees it. */
#pragma once

#include "collector/destination.h"
#include "collector/launch.h"
#include "collector/record.h"

/*
 * Runs the whole recording, in the calling process, which has just been forked and never returns.
 * It ends when the front end shuts its side of @front_end, and takes a byte there as a request to
 * save. It closes @front_end once @result, which both share, is complete.
 */
G_NORETURN void vt_supervise(const struct vt_record_options *options, struct vt_launch *launch,
                             struct vt_destination *destination, int front_end,
                             struct vt_record_result *result);
