#include "collector/soft/phase.h"

#include "collector/markers.h"
#include "collector/soft/companion.h"
#include "collector/soft/recover.h"

bool vt_phase_is_wanted(const struct vt_companion *companion)
{
    const struct vt_session *session = companion->host->session;

    return vt_markers_have_started(session->markers) &&
           !vt_markers_have_stopped(session->markers) &&
           (companion->phase.during || !session->options->markers[VT_ROLE_DURING]);
}

bool vt_phase_update(struct vt_companion *companion)
{
    bool was_muted = companion->encoder.muted;

    companion->encoder.muted = !vt_phase_is_wanted(companion);
    return was_muted && !companion->encoder.muted;
}

/* The thread is waiting in the runtime, at the entry of the marker's function. */
static void begin(struct vt_companion *companion, uint64_t address)
{
    struct user_regs_struct regs = {.rip = address};

    for (unsigned i = 0; i < VT_GENERAL_REGISTERS; i++)
        *vt_register(&regs, i) = companion->slot->area->registers[i];
    vt_companion_begin_span(companion, &regs);
    vt_companion_write_span(companion, VT_QUALITY_EXACT, 1);
    vt_encoder_unmute(&companion->encoder);
}

void vt_phase_entered(void *data, const struct vt_word *probe, unsigned nested, uint64_t time_ns)
{
    struct vt_companion *companion = data;
    struct vt_session *session = companion->host->session;
    struct vt_phase *phase = &companion->phase;
    unsigned roles = probe->site->roles;

    if (phase->repeat_address == probe->address) {
        phase->repeat_address = 0;
        return;
    }
    if (nested & 1U << VT_WATCH_TRIGGER)
        roles &= ~VT_ROLE(TRIGGER);
    roles = vt_markers_enter(session->markers, roles, time_ns);
    phase->during |= (roles & VT_ROLE(DURING)) != 0;
    if (roles & VT_ROLE(TRIGGER))
        phase->trigger_start_ns = time_ns;
    if (roles & VT_ROLE(TRIGGER) && !session->options->slower_than_ns)
        vt_encoder_cut_soon(&companion->encoder);
    if (roles & VT_ROLE(START))
        companion->host->started(companion->host->data);
    if (!vt_phase_is_wanted(companion))
        vt_encoder_mute(&companion->encoder, 0);
    else if (companion->encoder.muted)
        begin(companion, probe->address);
}

void vt_phase_returned(void *data, enum vt_watch_kind kind, uint64_t address, uint64_t time_ns)
{
    struct vt_companion *companion = data;
    struct vt_phase *phase = &companion->phase;

    if (kind == VT_WATCH_DURING) {
        phase->during = false;
        vt_encoder_mute(&companion->encoder, address);
    } else if (phase->trigger_start_ns) {
        if (vt_markers_trigger_returned(companion->host->session->markers, phase->trigger_start_ns,
                                        time_ns))
            vt_encoder_cut_soon(&companion->encoder);
        phase->trigger_start_ns = 0;
    }
}
