#include "collector/soft/companion.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/soft/hot/heat.h"
#include "collector/soft/translate.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

/* New code comes in runs, so the next question is worth waiting for awake. */
#define SPIN_NS (60 * VT_US)
/* About as long as it takes to leave the cache and come back. */
#define DROWSY_WORDS 100000
/* A question waits for at most this many to be encoded. */
#define SLICE_WORDS 1024
#define NAP_NS (100 * VT_MS)
/* A recording that is cut short loses at most about this much. */
#define PIECE_MAX_AGE_NS VT_SECOND

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

static uint64_t ring_address(const struct vt_slot *slot)
{
    return slot->address + offsetof(struct vt_area, ring);
}

static void report_progress(struct vt_area *area)
{
    STORE(area->progress, area->progress + 1);
    if (LOAD(area->thread_sleeps))
        syscall(SYS_futex, &area->progress, FUTEX_WAKE, 1);
}

/* A burst is too short to repay a shortcut, and a watched call must end by the table of returns. */
static void look_for_heat(struct vt_companion *companion, const uint32_t *log, size_t count)
{
    const struct vt_record_options *options = companion->host->session->options;
    struct vt_space *space = companion->space;

    if (options->budget_percent || options->markers[VT_ROLE_DURING] || options->slower_than_ns ||
        companion->encoder.window.open || !g_mutex_trylock(&space->lock))
        return;
    vt_heat_sample(space, companion->tid, log, count);
    g_mutex_unlock(&space->lock);
}

/*
 * Encodes up to the end of the next segment. Without @partly, only if the thread has filled it, and
 * only until the thread has a question.
 */
static bool drain_segment(struct vt_companion *companion, bool partly)
{
    const struct vt_slot *slot = companion->slot;
    uint32_t mask = slot->ring_size - 1;
    uint32_t backlog =
        (LOAD(slot->area->log) - ring_address(slot) - companion->drained) & mask & ~3U;
    uint32_t size = VT_SEGMENT_SIZE - companion->drained % VT_SEGMENT_SIZE;

    if (!backlog || (backlog < size && !partly))
        return false;

    const uint32_t *log = slot->area->ring + companion->drained / 4;
    size_t count = MIN(size, backlog) / 4, done = 0;

    vt_clock_update(&companion->encoder.clock);
    do
        done += vt_encoder_add(&companion->encoder, log + done, count - done, SLICE_WORDS);
    while (done < count && (partly || LOAD(slot->area->asked) == companion->seen));
    /* Where questions cut into a segment, the code is mostly new. */
    if (done == VT_SEGMENT_SIZE / 4 && !partly)
        look_for_heat(companion, log, done);
    size = 4 * done;
    companion->drained = (companion->drained + size) & mask;
    STORE(slot->area->drained, companion->drained);
    if (backlog - size <= slot->ring_size / 2)
        report_progress(slot->area);
    return true;
}

void vt_companion_drain(struct vt_companion *companion)
{
    /* Bounded, as a running thread may log for ever. */
    for (uint32_t i = 0; i <= companion->slot->ring_size / VT_SEGMENT_SIZE; i++)
        if (!drain_segment(companion, true))
            break;
}

static void start_afresh(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;

    area->log = ring_address(companion->slot);
    area->drained = companion->drained = 0;
    area->answered = companion->seen = area->asked;
    area->thread_sleeps = 0;
}

void vt_companion_reset(struct vt_companion *companion)
{
    vt_companion_drain(companion);
    start_afresh(companion);
}

bool vt_companion_in_window(const struct vt_companion *companion)
{
    return companion->host->session->options->memory && companion->slot->area->second;
}

bool vt_companion_translation(const struct vt_companion *companion)
{
    return companion->silent || vt_companion_in_window(companion);
}

void vt_companion_set_silent(struct vt_companion *companion, bool silent)
{
    if (silent != companion->silent)
        companion->slot->area->second = silent;
    companion->silent = silent;
}

static bool answer(struct vt_companion *companion)
{
    struct vt_space *space = companion->space;
    struct vt_area *area = companion->slot->area;
    uint32_t asked = LOAD(area->asked), reason = area->reason, place = 0;
    GError *error = NULL;

    if (asked == companion->seen)
        return false;
    companion->seen = asked;
    if (reason == VT_REASON_LINK || reason == VT_REASON_LOOKUP) {
        VT_LOCKED(&space->lock);

        space->cache->second = vt_companion_translation(companion);
        place = vt_translate(space->unit, space->regions, companion->tid, area->target,
                             reason == VT_REASON_LOOKUP, &error);
    }
    if ((reason & VT_REASON_MASK) == VT_REASON_SAMPLE) {
        vt_companion_drain(companion);
    } else if (!place || error) {
        companion->host->hand_over(companion->host->data, companion->tid, error);
        return false;
    }
    area->answer = place;
    STORE(area->answered, asked);
    report_progress(area);
    return true;
}

static void spin_for_bell(struct vt_companion *companion, uint32_t bell, uint64_t until_ns)
{
    const struct vt_area *area = companion->slot->area;

    while (vt_should_spin(companion->vain_spins) && LOAD(area->bell) == bell &&
           vt_now_ns() < until_ns)
        __builtin_ia32_pause();
    companion->vain_spins = LOAD(area->bell) == bell ? companion->vain_spins + 1 : 0;
}

/* Returns false if the bell did not ring in time. */
static bool wait_for_bell(struct vt_area *area, uint32_t bell)
{
    struct timespec nap = {0, NAP_NS};

    if (LOAD(area->bell) != bell)
        return true;
    STORE(area->vtrace_sleeps, 1);

    bool timed_out =
        syscall(SYS_futex, &area->bell, FUTEX_WAIT, bell, &nap) < 0 && errno == ETIMEDOUT;

    STORE(area->vtrace_sleeps, 0);
    return !timed_out;
}

static void catch_up(struct vt_companion *companion)
{
    VT_LOCKED(&companion->lock);
    struct vt_encoder *encoder = &companion->encoder;

    vt_companion_drain(companion);
    if (encoder->piece && vt_now_ns() > encoder->walk.start_ns + PIECE_MAX_AGE_NS)
        vt_encoder_flush(encoder);
}

/* Returns whether there may be more to do at once. */
static bool read_log(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;

    if (LOAD(area->urgent)) {
        STORE(area->urgent, 0);
        vt_companion_drain(companion);
    }

    bool drained = drain_segment(companion, false);

    if (companion->encoder.muted && companion->encoder.quiet_words > DROWSY_WORDS &&
        !companion->drowsy) {
        companion->drowsy = true;
        companion->host->hand_over(companion->host->data, companion->tid, NULL);
    }
    return drained;
}

static void serve(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;
    uint64_t awake_until_ns = 0;

    for (;;) {
        uint32_t bell = LOAD(area->bell);

        g_mutex_lock(&companion->lock);

        bool running = companion->running;
        bool answered = running && answer(companion);
        bool drained = running && !answered && read_log(companion);

        g_mutex_unlock(&companion->lock);
        if (!running)
            return;
        if (answered)
            awake_until_ns = vt_now_ns() + SPIN_NS;
        if (answered || drained)
            continue;
        if (vt_now_ns() < awake_until_ns)
            spin_for_bell(companion, bell, awake_until_ns);
        if (!wait_for_bell(area, bell))
            catch_up(companion);
    }
}

/* The list lives here, where the target cannot reach it; only the futex word is in the area. */
static void *run(void *data)
{
    struct vt_companion *companion = data;
    uint32_t *owner = &companion->slot->area->owner;
    struct robust_list entry;
    struct robust_list_head head = {{&entry}, (long)((uintptr_t)owner - (uintptr_t)&entry)};

    entry.next = &head.list;
    STORE(*owner, gettid());
    syscall(SYS_set_robust_list, &head, sizeof(head));
    g_mutex_lock(&companion->lock);
    companion->running = true;
    g_cond_signal(&companion->started);
    g_mutex_unlock(&companion->lock);
    serve(companion);
    syscall(SYS_set_robust_list, NULL, sizeof(head));
    return NULL;
}

static void prepare_area(struct vt_companion *companion)
{
    const struct vt_slot *slot = companion->slot;
    struct vt_area *area = slot->area;

    for (size_t i = 0; i < VT_TRANSLATIONS; i++)
        area->returns_bases[i] = (slot->address + offsetof(struct vt_area, returns[i])) / 8;
    area->ring_size = slot->ring_size;
    area->random = g_random_int();
    area->pid = 0;
    memset(area->watches, 0, sizeof(area->watches));
    start_afresh(companion);
}

struct vt_companion *vt_companion_new(const struct vt_host *host, pid_t tid, struct vt_space *space,
                                      struct vt_slot *slot, uint32_t stream, GError **error)
{
    struct vt_companion *companion = g_new(struct vt_companion, 1);

    *companion = (struct vt_companion){host, tid, space, slot};
    vt_encoder_init(&companion->encoder, space->cache, host->output, stream, slot->ring_size);
    companion->encoder.hooks =
        (struct vt_encoder_hooks){vt_phase_entered, vt_phase_returned, companion};
    prepare_area(companion);
    companion->thread = g_thread_try_new("vtrace-serve", run, companion, error);
    if (!companion->thread) {
        vt_space_give_slot(space, slot);
        g_free(companion);
        return NULL;
    }

    VT_LOCKED(&companion->lock);

    while (!companion->running)
        g_cond_wait(&companion->started, &companion->lock);
    return companion;
}

void vt_companion_free(struct vt_companion *companion)
{
    struct vt_area *area = companion->slot->area;
    struct vt_encoder *encoder = &companion->encoder;

    g_mutex_lock(&companion->lock);
    companion->running = false;
    g_mutex_unlock(&companion->lock);
    STORE(area->bell, area->bell + 1);
    syscall(SYS_futex, &area->bell, FUTEX_WAKE, 1);
    g_thread_join(companion->thread);

    vt_companion_drain(companion);
    vt_encoder_stop(encoder, vt_position_at(encoder->walk.at.word));
    vt_encoder_flush(encoder);
    vt_companion_set_silent(companion, false);
    vt_memos_clear(&encoder->memos);
    vt_window_clear(&encoder->window);
    g_free(companion->anchor);
    vt_space_give_slot(companion->space, companion->slot);
    g_free(companion);
}

void vt_companion_begin_span(struct vt_companion *companion, const struct user_regs_struct *regs)
{
    vt_encoder_flush(&companion->encoder);
    companion->span_position = companion->encoder.next_position;
    g_free(companion->anchor);
    companion->anchor = vt_anchor_new(companion->tid, regs);
}

void vt_companion_write_span(struct vt_companion *companion, enum vt_quality quality, double weight)
{
    g_autofree struct vt_anchor *anchor = g_steal_pointer(&companion->anchor);
    struct vt_span_record span = {companion->span_position, weight, companion->encoder.stream,
                                  quality};
    uint64_t returns[VT_ANCHOR_MAX_FRAMES];

    if (anchor)
        vt_writer_record(companion->host->session->writer, VT_RECORD_SPAN, &span, sizeof(span),
                         returns,
                         vt_anchor_unwind(anchor, companion->space, returns) * sizeof(*returns));
}

bool vt_companion_wants_doze(struct vt_companion *companion)
{
    VT_LOCKED(&companion->lock);
    bool wants = companion->drowsy && companion->encoder.quiet_words > DROWSY_WORDS &&
                 !vt_phase_is_wanted(companion);

    companion->drowsy = false;
    companion->encoder.quiet_words = 0;
    return wants;
}
