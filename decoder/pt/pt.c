#include "decoder/pt/pt.h"

#include "decoder/pt/clean.h"
#include "decoder/pt/memo.h"
#include "decoder/pt/reference.h"

struct decoder {
    struct vt_pt_walk walk;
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

    vt_pt_walk_clear(&decoder->walk);
    vt_pt_clean_clear(&decoder->clean);
    vt_memo_free(decoder->memo);
    g_free(decoder);
}

static void walk_to(struct decoder *decoder, const uint8_t *limit)
{
    struct vt_pt_walk *walk = &decoder->walk;

    while (walk->at < limit) {
        if (vt_pt_walk_is_plain(walk) && vt_pt_branch_size(*walk->at) &&
            !walk->track->course->listing)
            vt_memo_run(decoder->memo, walk, limit);
        if (walk->at < limit)
            vt_pt_walk_packet(walk);
    }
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
        vt_track_time(decoder->walk.track, stamp->time_ns);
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
    struct vt_pt_walk *walk = &decoder->walk;
    struct vt_track *track = walk->track;
    const struct vt_course *course = track->course;
    struct checkpoint checkpoint = {*track, course->step_count, course->instructions,
                                    course->marks->len};
    guint first_stamp = *next_stamp;

    walk->confused = false;
    walk_timed(decoder, to->offset, next_stamp);
#if VT_HAVE_LIBIPT
    if (!walk->confused)
        return;
    rewind_to(track, &checkpoint);
    vt_pt_walk_reset(walk);
    vt_pt_reference_walk(course->piece->stream, trace + from->raw_offset,
                         to->raw_offset - from->raw_offset, track);
    if (!has_gap(course, checkpoint.marks))
        return;
    rewind_to(track, &checkpoint);
    walk->at = decoder->clean.bytes + from->offset;
    *next_stamp = first_stamp;
    walk_timed(decoder, to->offset, next_stamp);
#endif
}

static void walk_hardware(struct decoder *decoder, const struct vt_stream *stream,
                          const uint8_t *trace, size_t size)
{
    struct vt_pt_clean *clean = &decoder->clean;
    guint next_stamp = 0;

    vt_pt_clean(clean, stream, trace, size);
    g_array_append_vals(clean->syncs, &(struct vt_pt_sync){clean->size, size}, 1);
    decoder->walk.at = clean->bytes;
    decoder->walk.end = clean->bytes + clean->size;
    for (guint i = 0; i + 1 < clean->syncs->len; i++) {
        const struct vt_pt_sync *sync = &g_array_index(clean->syncs, struct vt_pt_sync, i);

        walk_segment(decoder, sync, sync + 1, trace, &next_stamp);
    }
}

static void decode(void *state, const struct vt_piece *piece, const uint8_t *trace, size_t size,
                   struct vt_track *track)
{
    struct decoder *decoder = state;
    struct vt_pt_walk *walk = &decoder->walk;
    const uint8_t *first = vt_pt_find_psb(trace, trace + size);

    if (vt_memo_is_full(decoder->memo)) {
        vt_memo_free(decoder->memo);
        decoder->memo = vt_memo_new();
        vt_pt_walk_clear(walk);
    }
    vt_pt_walk_reset(walk);
    walk->track = track;
    walk->filtered = vt_pt_config_of(piece->stream).flags & VT_PT_FILTERED;
    if (size && first == trace + size)
        vt_track_gap(track, "a piece of trace has no sync point");
    if (piece->stream->record.source != VT_SOURCE_SOFT) {
        walk_hardware(decoder, piece->stream, trace, size);
        return;
    }
    walk->at = first;
    walk->end = trace + size;
    walk_to(decoder, walk->end);
}

const struct vt_packet_decoder vt_pt_decoder = {create, destroy, decode};
