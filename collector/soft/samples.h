/* The encoder's part for samples. Each of these needs a piece. */
#pragma once

#include "collector/soft/encoder.h"

static inline bool vt_log_is_quick(uint32_t tag)
{
    return (tag & -(uint32_t)VT_MAX_WORDS) == VT_LOG_QUICK;
}

/* The probe that a sample's @word names, or NULL. */
const struct vt_word *vt_encoder_find_probe(const struct vt_encoder *encoder, uint32_t word);

/* Adds a sample of @probe, which is on the last word's path. A named site's is stamped. */
void vt_encoder_put_sample(struct vt_encoder *encoder, const struct vt_word *probe,
                           const struct vt_log_sample *sample, const uint8_t *bytes);

/*
 * Takes the quick sample at @log, and then words and quick samples for as long as they come, up to
 * @limit. A sample may run on from there to @end. Returns where it stopped.
 */
const uint32_t *vt_encoder_take_quick(struct vt_encoder *encoder, const uint32_t *log,
                                      const uint32_t *limit, const uint32_t *end);

/* Forgets the samples at the instruction where a thread has stopped, as it will take them again. */
void vt_encoder_drop_repeated(struct vt_encoder *encoder);
