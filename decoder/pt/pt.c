#include "decoder/pt/pt.h"

#include "decoder/pt/clean.h"
#include "decoder/pt/memo.h"
#include "decoder/pt/reference.h"

struct decoder {
    struct vt_pt_walk walks[VT_BATCH_PIECES];
    struct vt_return_numbers numbers;
    struct vt_memo *memo;
    struct vt_pt_clean clean;
};

static void *create(void)
{
    struct decoder *decoder = g_new0(struct decoder, 1);

    decoder->memo = vt_memo_new();
    return decoder;
}

static void destroy(void *state)
{
    struct decoder *decoder = state;

    vt_return_numbers_clear(&decoder->numbers);
    vt_pt_clean_clear(&decoder->clean);
    vt_memo_free(decoder->memo);
    g_free(decoder);
}

static void walk_to(struct decoder *decoder, const uint8_t *limit)
{
    decoder->walks->limit = limit;
    vt_memo_run(decoder->memo, decoder->walks, 1);
}

/* Walks the clean bytes up to @end, with the stamps from number *@next on that lie among them. */
static void walk_timed(struct decoder *decoder, size_t end, guint *next)
{
    const struct vt_pt_clean *clean = &decoder->clean;

    for (; *next < clean->stamps->len; ++*next) {
        const struct vt_pt_stamp *stamp = &g_array_index(clean->stamps, struct vt_pt_stamp, *next);

        if (stamp->offset > end)
            break;
        walk_to(decoder, clean->bytes + stamp->offset);
        vt_track_time(decoder->walks->track, stamp->time_ns);
    }
    walk_to(decoder, clean->bytes + end);
}

static bool has_gap(const struct vt_course *course, guint first_mark)
{
    for (guint i = first_mark; i < course->marks->len; i++) {
        const struct vt_mark *mark = &g_array_index(course->marks, struct vt_mark, i);

        if (mark->kind == VT_MARK_MISSING ||
            (mark->kind == VT_MARK_GAP && strcmp(mark->cause, VT_PT_OVERFLOW)))
            return true;
    }
    return false;
}

/* Where a track stood, to go back to. */
struct checkpoint {
    struct vt_track track;
    size_t steps;
    uint64_t instructions;
    guint marks;
};

static void rewind_to(struct vt_track *track, const struct checkpoint *checkpoint)
{
    *track = checkpoint->track;
    track->course->step_count = checkpoint->steps;
    track->course->instructions = checkpoint->instructions;
    g_array_set_size(track->course->marks, checkpoint->marks);
}

/*
 * From one PSB to the next. If the walk cannot make sense of it, libipt tries, with its knowledge
 * of errata. If that fails too the walk's result stands, since it resumes sooner.
 */
static void walk_segment(struct decoder *decoder, const struct vt_pt_sync *from,
                         const struct vt_pt_sync *to, const uint8_t *trace, guint *next_stamp)
{
    struct vt_pt_walk *walk = decoder->walks;
    struct vt_track *track = walk->track;
    const struct vt_course *course = track->course;
    struct checkpoint checkpoint = {*track, course->step_count, course->instructions,
                                    course->marks->len};
    guint first_stamp = *next_stamp;

    walk->confused = false;
    walk_timed(decoder, to->offset, next_stamp);
    if (!VT_HAVE_LIBIPT || !walk->confused)
        return;
    rewind_to(track, &checkpoint);
    vt_pt_walk_reset(walk, &decoder->numbers);
    vt_pt_reference_walk(course->piece->stream, trace + from->raw_offset,
                         to->raw_offset - from->raw_offset, track);
    if (!has_gap(course, checkpoint.marks))
        return;
    rewind_to(track, &checkpoint);
    walk->at = decoder->clean.bytes + from->offset;
    *next_stamp = first_stamp;
    walk_timed(decoder, to->offset, next_stamp);
}

static void walk_hardware(struct decoder *decoder, const struct vt_stream *stream,
                          const uint8_t *trace, size_t size)
{
    struct vt_pt_clean *clean = &decoder->clean;
    guint next_stamp = 0;

    vt_pt_clean(clean, stream, trace, size);
    g_array_append_vals(clean->syncs, &(struct vt_pt_sync){clean->size, size}, 1);
    decoder->walks->at = clean->bytes;
    decoder->walks->end = clean->bytes + clean->size;
    for (guint i = 0; i + 1 < clean->syncs->len; i++) {
        const struct vt_pt_sync *sync = &g_array_index(clean->syncs, struct vt_pt_sync, i);

        walk_segment(decoder, sync, sync + 1, trace, &next_stamp);
    }
}

static void start(struct decoder *decoder, struct vt_pt_walk *walk, const struct vt_decode_job *job)
{
    const uint64_t no_return_compression = 1U << 11;
    struct vt_pt_config config = vt_pt_config_of(job->piece->stream);

    vt_pt_walk_reset(walk, &decoder->numbers);
    walk->track = job->track;
    walk->filtered = config.flags & VT_PT_FILTERED;
    walk->compresses = !(config.control & no_return_compression);
    walk->limit = walk->end = job->trace + job->size;
    walk->at = vt_pt_find_psb(job->trace, walk->end);
    if (job->size && walk->at == walk->end)
        vt_track_gap(job->track, "a piece of trace has no sync point");
}

static void decode_batch(void *state, const struct vt_decode_job *jobs, unsigned count)
{
    struct decoder *decoder = state;
    unsigned soft = 0;

    if (vt_memo_is_full(decoder->memo) || decoder->numbers.by_address.count + 1 == VT_UNNUMBERED) {
        vt_memo_free(decoder->memo);
        decoder->memo = vt_memo_new();
        vt_return_numbers_clear(&decoder->numbers);
    }
    for (const struct vt_decode_job *job = jobs; job < jobs + count; job++) {
        if (job->piece->stream->record.source != VT_SOURCE_SOFT) {
            start(decoder, decoder->walks, job);
            walk_hardware(decoder, job->piece->stream, job->trace, job->size);
        }
    }
    for (const struct vt_decode_job *job = jobs; job < jobs + count; job++)
        if (job->piece->stream->record.source == VT_SOURCE_SOFT)
            start(decoder, &decoder->walks[soft++], job);
    vt_memo_run(decoder->memo, decoder->walks, soft);
}

const struct vt_packet_decoder vt_pt_decoder = {create, destroy, NULL, decode_batch};
