/*
 * Value samples in the flow, whatever took them: inline code, a uprobe or a PTWRITE.
 *
 * A uprobe's samples are paired with their traps by counting, so a profile has a vt_samples of its
 * own, and hands it every event and every cut.
 */
#pragma once

#include "decoder/flow/profile.h"
#include "lib/probe/site.h"

/* One instruction can be an entry, a line and a return at once. */
#define VT_MAX_SAMPLES_AT_EVENT 4

struct vt_recorded_site {
    uint32_t index; /* dense, from 0 */
    const struct vt_file *file;
    /* A default site has lost the fields that a requested one at the same place also has. */
    struct vt_site *site;
};

/* Its site lives as long as the vt_samples, and its bytes until the next call. */
struct vt_sample {
    const struct vt_recorded_site *where;
    uint64_t weight; /* the hits that it stands for; 0 if kept only because its call was slow */
    uint32_t unreadable;
    const uint8_t *bytes;
    size_t size;
};

struct vt_samples;

struct vt_samples *vt_samples_new(const struct vt_model *model);
void vt_samples_free(struct vt_samples *samples);
VT_DEFINE_AUTO(vt_samples, vt_samples_free)

/* Stores the samples that were taken at @event, and returns how many. */
size_t vt_samples_take(struct vt_samples *samples, const struct vt_strand *strand,
                       const struct vt_flow_event *event,
                       struct vt_sample out[VT_MAX_SAMPLES_AT_EVENT]);

/* From the profile's cut(). */
void vt_samples_cut(struct vt_samples *samples, const struct vt_strand *strand);

/* Takes a uprobe's sample that has no certain place in the trace. */
typedef void vt_unplaced_fn(const struct vt_sample *sample, uint32_t tid, uint64_t time_ns,
                            void *data);

/* Such samples are dropped unless this is called, before the flow runs. */
void vt_samples_on_unplaced(struct vt_samples *samples, vt_unplaced_fn *unplaced, void *data);

/* Once the flow has run: hands over those that are left. Returns how many the recorder lost. */
uint64_t vt_samples_finish(struct vt_samples *samples);

/* The struct vt_recorded_site, by index. */
const GPtrArray *vt_samples_sites(const struct vt_samples *samples);

static inline size_t vt_sample_count(const struct vt_sample *sample)
{
    return sample->where->site->fields->len;
}

static inline const struct vt_field *vt_sample_field(const struct vt_sample *sample, size_t index)
{
    return vt_site_field(sample->where->site, index);
}

static inline struct vt_value vt_sample_value(const struct vt_sample *sample, size_t index)
{
    return vt_field_read(vt_sample_field(sample, index), sample->bytes, sample->size,
                         sample->unreadable);
}

/* Free it with g_free(). */
static inline char *vt_sample_text(const struct vt_sample *sample, size_t index)
{
    return vt_value_format(vt_sample_field(sample, index), vt_sample_value(sample, index));
}
