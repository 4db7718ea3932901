/* CoreSight's ETMv4 and ETE instruction trace, for A64 code. */
#pragma once

#include "decoder/flow/track.h"

/* OpenCSD parses the packets, and their atoms step through blocks that are decoded once. */
extern const struct vt_packet_decoder vt_etm_decoder;

/* OpenCSD follows the code too, an instruction at a time. */
extern const struct vt_packet_decoder vt_etm_reference_decoder;
