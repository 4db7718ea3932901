/* The decoders of Intel PT, which the soft source writes too. */
#pragma once

#include "decoder/flow/track.h"
#include "lib/perf/format.h"

/* libipt exists only for x86. Elsewhere the memoised walk has nothing behind it. */
#ifdef __x86_64__
#define VT_HAVE_LIBIPT 1
#else
#define VT_HAVE_LIBIPT 0
#endif

extern const struct vt_packet_decoder vt_pt_decoder;
extern const struct vt_packet_decoder vt_pt_reference_decoder;

/* Timestamps closer together than this are dropped, except where tracing stops or starts. */
#define VT_PT_TIME_GRAIN_NS 2000

static inline struct vt_pt_config vt_pt_config_of(const struct vt_stream *stream)
{
    struct vt_pt_config config;

    vt_record_fixed(&(struct vt_record){.fixed = stream->config}, &config, sizeof(config));
    return config;
}

/* Whether the packets date @stream. Events date a soft stream, to the instruction. */
static inline bool vt_pt_is_timed(const struct vt_stream *stream)
{
    return stream->record.source != VT_SOURCE_SOFT && stream->record.time_mult;
}
