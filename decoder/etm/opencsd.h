/* One of OpenCSD's decode trees, with one ETMv4 or ETE decoder and no frames. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "decoder/etm/walk.h"

/* With @packet, OpenCSD only parses. Otherwise it reads code by @read, and yields to @element. */
struct vt_opencsd_sink {
    FnDefPktDataIn packet;
    FnTraceElemIn element;
    Fn_MemAcc_CB read;
    void *data;
};

/* Gives @sink all that is in @trace. What OpenCSD cannot decode becomes a gap in @walk. */
void vt_opencsd_decode(struct vt_etm_walk *walk, const struct vt_opencsd_sink *sink,
                       const uint8_t *trace, size_t size);

/* A tree takes microseconds to make, so a decoder keeps nothing between pieces. */
void *vt_opencsd_create(void);
void vt_opencsd_destroy(void *state);
