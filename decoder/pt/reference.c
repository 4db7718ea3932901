#include "decoder/pt/reference.h"

#include <intel-pt.h>
#include <inttypes.h>

#include "decoder/pt/pt.h"
#include "decoder/pt/walk.h"

/*
 * libipt runs ahead to the next instruction that needs trace, and the track must not. So the track
 * moves only when libipt has told where that instruction went, or that something came between.
 */
struct reference {
    const struct vt_stream *stream;
    struct vt_track *track;
    struct pt_block_decoder *decoder;
    uint64_t decision; /* the address of a branch whose target is still to come, or 0 */
    uint64_t last;     /* the last instruction that libipt gave */
    uint64_t failed;   /* where it last found no code */
    uint64_t stamped_ns;
    struct vt_cycle_guard guard; /* libipt never leaves a loop that needs no trace */
    bool filtered;
    bool aborted;
    bool syncing;
};

static int read_code(uint8_t *buffer, size_t size, G_GNUC_UNUSED const struct pt_asid *asid,
                     uint64_t address, void *data)
{
    struct reference *reference = data;
    const uint8_t *code = vt_track_code(reference->track, address, &size);

    if (!code) {
        reference->failed = address;
        return -pte_nomap;
    }
    memcpy(buffer, code, size);
    return size;
}

static void stamp(struct reference *reference, uint64_t tsc, uint64_t grain_ns)
{
    uint64_t time_ns = MAX(vt_stream_time(reference->stream, tsc), reference->stamped_ns);

    if (tsc && vt_pt_is_timed(reference->stream) && time_ns - reference->stamped_ns >= grain_ns)
        vt_track_time(reference->track, reference->stamped_ns = time_ns);
}

static void disagree(struct vt_track *track)
{
    if (track->block)
        vt_track_gap(track, "libipt and vtrace disagree on the code at 0x%" PRIx64, track->address);
}

/* Follows direct transfers up to the block whose last instruction is at @address. */
static void reach(struct vt_track *track, uint64_t address)
{
    struct vt_cycle_guard guard = {0};

    while (track->block &&
           vt_block_last(track->block) - track->block->offset != address - track->address) {
        if (vt_block_decides(track->block) || vt_cycle_found(&guard, track->address))
            disagree(track);
        vt_track_branch(track, true);
    }
}

/* Control is at @address now. */
static void settle(struct reference *reference, uint64_t address)
{
    if (reference->decision) {
        reach(reference->track, reference->decision);
        vt_track_go(reference->track, address);
    }
    reference->decision = 0;
}

static void interrupt_at(struct reference *reference, uint64_t address)
{
    settle(reference, address);
    if (!vt_track_run_to(reference->track, address) && !vt_track_retract(reference->track, address))
        disagree(reference->track);
}

static void set_mode(struct vt_track *track, enum pt_exec_mode mode)
{
    if (mode != ptem_unknown)
        vt_track_mode(track, mode == ptem_64bit ? 64 : mode == ptem_32bit ? 32 : 16);
}

static void disable(struct reference *reference, const struct pt_event *event)
{
    uint64_t target = event->ip_suppressed ? 0 : event->variant.disabled.ip;

    /* Erratum SKL014 drops the address, and libipt then ends the block at the direct branch. */
    if (reference->decision || (!target && reference->filtered && reference->last)) {
        reach(reference->track, reference->last);
        vt_track_leave(reference->track);
    } else if (!vt_pt_disable(reference->track, NULL, target, reference->filtered)) {
        disagree(reference->track);
    }
    reference->decision = 0;
}

static void take_event(struct reference *reference, const struct pt_event *event)
{
    struct vt_track *track = reference->track;
    uint64_t tsc = event->has_tsc ? event->tsc : 0;

    switch (event->type) {
    case ptev_enabled:
        stamp(reference, tsc, 1);
        reference->last = 0;
        reference->syncing &= event->status_update;
        if (!event->status_update)
            vt_track_begin(track, event->variant.enabled.ip);
        break;
    case ptev_disabled:
        disable(reference, event);
        stamp(reference, tsc, 0);
        break;
    case ptev_async_disabled:
        interrupt_at(reference, event->variant.async_disabled.at);
        vt_track_stop(track);
        stamp(reference, tsc, 0);
        break;
    case ptev_async_branch:
        interrupt_at(reference, event->variant.async_branch.from);
        (reference->aborted ? vt_track_divert : vt_track_interrupt)(track,
                                                                    event->variant.async_branch.to);
        reference->aborted = false;
        break;
    case ptev_tsx:
        reference->aborted = event->variant.tsx.aborted && !event->status_update;
        break;
    case ptev_exec_mode:
        if (reference->decision)
            reach(track, reference->decision);
        if (reference->decision || !track->block)
            set_mode(track, event->variant.exec_mode.mode);
        if (event->status_update && !event->ip_suppressed && reference->syncing) {
            stamp(reference, tsc, 1);
            vt_track_sync(track, event->variant.exec_mode.ip);
            reference->syncing = false;
        }
        break;
    case ptev_overflow:
        if (reference->decision) {
            reach(track, reference->decision);
            vt_track_leave(track);
        }
        reference->decision = 0;
        vt_track_gap(track, VT_PT_OVERFLOW);
        break;
    case ptev_ptwrite:
        reach(track, event->ip_suppressed ? reference->last : event->variant.ptwrite.ip);
        vt_track_value(track, event->variant.ptwrite.payload, event->variant.ptwrite.size);
        vt_track_branch(track, false);
        break;
    default:
        break;
    }
}

/* Whether the last instruction of @block needs trace. */
static bool decides(struct vt_track *track, const struct pt_block *block)
{
    const struct vt_block *last =
        block->iclass == ptic_other ? NULL : vt_track_look(track, block->end_ip);

    return last && last->instructions == 1 && vt_block_decides(last);
}

static void take_block(struct reference *reference, const struct pt_block *block)
{
    struct vt_track *track = reference->track;
    uint64_t tsc = 0;

    if (!block->ninsn)
        return;
    settle(reference, block->ip);
    set_mode(track, block->mode);
    if (!track->block || reference->syncing)
        vt_track_sync(track, block->ip);
    reference->syncing = false;
    reference->last = block->end_ip;
    if (decides(track, block))
        reference->decision = block->end_ip;
    if (pt_blk_time(reference->decoder, &tsc, NULL, NULL) >= 0)
        stamp(reference, tsc, VT_PT_TIME_GRAIN_NS);
}

/* Decodes from a sync point up to the end or an error, which it returns. */
static int decode_segment(struct reference *reference, int status, struct pt_block *block)
{
    while (status >= 0) {
        if (status & pts_event_pending) {
            struct pt_event event;

            status = pt_blk_event(reference->decoder, &event, sizeof(event));
            if (status >= 0)
                take_event(reference, &event);
            reference->guard = (struct vt_cycle_guard){0};
        } else {
            *block = (struct pt_block){0};
            status = pt_blk_next(reference->decoder, block, sizeof(*block));
            take_block(reference, block);
            if (reference->decision)
                reference->guard = (struct vt_cycle_guard){0};
            else if (status >= 0 && block->ninsn && vt_cycle_found(&reference->guard, block->ip))
                return -pte_bad_query;
        }
    }
    return status;
}

/* Lets the track meet the missing code itself, to name it and to count what ran before it. */
static void find_missing(struct reference *reference, const struct pt_block *block)
{
    struct vt_track *track = reference->track;
    struct vt_cycle_guard guard = {0};

    if (!block->ninsn) {
        settle(reference, reference->failed);
        if (!track->block && !track->lost)
            vt_track_sync(track, reference->failed);
    }
    while (track->block && !vt_block_decides(track->block) &&
           !vt_cycle_found(&guard, track->address))
        vt_track_branch(track, true);
}

static void configure(struct pt_config *config, const struct vt_stream *stream)
{
    struct vt_pt_config ours = vt_pt_config_of(stream);

    config->flags.variant.block.end_on_call = 1;
    config->flags.variant.block.end_on_jump = 1;
    config->cpuid_0x15_eax = ours.tsc_denominator;
    config->cpuid_0x15_ebx = ours.tsc_numerator;
    config->mtc_freq = ours.mtc_period;
    config->nom_freq = ours.nominal_ratio;
    if (ours.family) {
        config->cpu = (struct pt_cpu){pcv_intel, ours.family, ours.model, ours.stepping};
        pt_cpu_errata(&config->errata, &config->cpu);
    }
}

void vt_pt_reference_walk(const struct vt_stream *stream, const uint8_t *trace, size_t size,
                          struct vt_track *track)
{
    struct pt_config config = {sizeof(config), (uint8_t *)trace, (uint8_t *)trace + size};
    struct reference reference = {stream, track};
    uint64_t last_sync = UINT64_MAX;

    configure(&config, stream);
    reference.filtered = vt_pt_config_of(stream).flags & VT_PT_FILTERED;
    reference.decoder = pt_blk_alloc_decoder(&config);
    if (!reference.decoder) {
        vt_track_gap(track, "libipt cannot start on this trace");
        return;
    }
    pt_image_set_callback(pt_blk_get_image(reference.decoder), read_code, &reference);
    for (;;) {
        struct pt_block block = {0};
        int status = pt_blk_sync_forward(reference.decoder);
        uint64_t sync = 0;

        pt_blk_get_sync_offset(reference.decoder, &sync);
        if (status == -pte_eos || sync == last_sync)
            break;
        last_sync = sync;
        reference.syncing = true;
        status = decode_segment(&reference, status, &block);
        if (status == -pte_eos)
            break;
        if (status == -pte_nomap)
            find_missing(&reference, &block);
        if (status != -pte_nomap || !track->lost)
            vt_track_gap(track, "libipt cannot decode the trace: %s",
                         pt_errstr(pt_errcode(status)));
        reference.decision = 0;
    }
    pt_blk_free_decoder(reference.decoder);
}

static void *create(void)
{
    return NULL;
}

static void decode(G_GNUC_UNUSED void *state, const struct vt_piece *piece, const uint8_t *trace,
                   size_t size, struct vt_track *track)
{
    vt_pt_reference_walk(piece->stream, trace, size, track);
}

const struct vt_packet_decoder vt_pt_reference_decoder = {create, g_free, decode};
