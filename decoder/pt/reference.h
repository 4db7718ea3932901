/* libipt's block decoder, as a way to move a track. */
#pragma once

#include "decoder/flow/course.h"

/* Decodes @size bytes of @stream, which start at a PSB. */
void vt_pt_reference_walk(const struct vt_stream *stream, const uint8_t *trace, size_t size,
                          struct vt_track *track);
