/*
 * Decodes pieces on several threads, and hands them over in order. The thread that takes them
 * decodes too whenever it would have to wait. Only a few are decoded ahead.
 */
#pragma once

#include "decoder/flow/course.h"
#include "decoder/flow/flow.h"

struct vt_pool;

/* The decoder for @stream, or NULL if this build has none. */
const struct vt_packet_decoder *vt_pool_decoder(const struct vt_stream *stream, bool reference);

/* @pieces is an array of struct vt_piece pointers, which must outlive the pool. */
struct vt_pool *vt_pool_new(const struct vt_model *model, struct vt_atlas *atlas,
                            const GPtrArray *pieces, const struct vt_flow_options *options,
                            enum vt_listing listing);
void vt_pool_free(struct vt_pool *pool);
VT_DEFINE_AUTO(vt_pool, vt_pool_free)

/* The course of the next piece. Give each back when it is no longer needed. */
struct vt_course *vt_pool_take(struct vt_pool *pool);
void vt_pool_give_back(struct vt_pool *pool, struct vt_course *course);
