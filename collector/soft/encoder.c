#include "collector/soft/encoder.h"

#include <sys/syscall.h>

#include "collector/soft/sites.h"
#include "lib/base/units.h"

#define CLOSING_BYTES 4096
#define RING_BYTES_PER_MEMO 128
#define EVENTS_MAX_SIZE (2 << 20)

static const struct vt_word disabled = {.remaining.end = VT_END_DISABLED};

void vt_encoder_init(struct vt_encoder *encoder, const struct vt_cache *cache,
                     struct vt_output *output, uint32_t stream, size_t ring_size)
{
    *encoder = (struct vt_encoder){output, stream, MIN(ring_size, VT_PIECE_MAX_SIZE)};
    encoder->walk = (struct vt_walk){
        .at.word = &disabled, .cache = cache, .memo_count = ring_size / RING_BYTES_PER_MEMO};
    vt_clock_init(&encoder->clock);
    encoder->now_ns = encoder->clock.later.time_ns;
}

/* The instructions before the last word's. */
static uint64_t instructions_done(const struct vt_encoder *encoder)
{
    return encoder->walk.at.path_end - encoder->walk.at.word->remaining.instructions;
}

static void begin_piece(struct vt_encoder *encoder)
{
    if (encoder->piece)
        return;
    encoder->piece = vt_output_new_piece(encoder->output);
    encoder->piece->header = (struct vt_chunk_header){VT_CHUNK_TRACE, encoder->stream,
                                                      encoder->next_position++, encoder->now_ns};
    encoder->last_samples.count = 0;
    encoder->walk.at.pt = (struct vt_pt_writer){encoder->piece->trace};
    encoder->walk.at.path_end = encoder->walk.at.word->remaining.instructions;
    vt_walk_forget_returns(&encoder->walk);
    encoder->walk.start_ns = encoder->now_ns;
    vt_pt_sync(&encoder->walk.at.pt, encoder->now_ns);
    if (!vt_encoder_is_stopped(encoder))
        vt_pt_ip(&encoder->walk.at.pt, VT_PT_TIP_PGE, encoder->walk.at.word->address);
}

static void interrupt(struct vt_pt_writer *pt, uint64_t address)
{
    vt_pt_ip(pt, VT_PT_FUP, address);
    vt_pt_disable(pt);
}

static void end_piece(struct vt_encoder *encoder)
{
    struct vt_piece *piece = g_steal_pointer(&encoder->piece);

    if (!vt_encoder_is_stopped(encoder))
        interrupt(&encoder->walk.at.pt, encoder->walk.at.word->address);
    piece->size = encoder->walk.at.pt.out - piece->trace;
    piece->header.end_ns = encoder->now_ns;
    piece->header.count = instructions_done(encoder);
    vt_output_add(encoder->output, piece);
}

void vt_encoder_flush(struct vt_encoder *encoder)
{
    if (encoder->piece && (!encoder->last_samples.count || vt_encoder_is_stopped(encoder) ||
                           encoder->last_samples.instruction < instructions_done(encoder)))
        end_piece(encoder);
}

static size_t room(const struct vt_encoder *encoder)
{
    size_t used = encoder->walk.at.pt.out - encoder->piece->trace + CLOSING_BYTES;

    return used < encoder->piece_size ? encoder->piece_size - used : 0;
}

/* Cuts a piece that is full, and makes sure that there is one. */
static void make_room(struct vt_encoder *encoder)
{
    if (encoder->piece &&
        (room(encoder) < VT_WORD_MAX_BYTES || encoder->piece->events.bytes->len > EVENTS_MAX_SIZE))
        vt_encoder_flush(encoder);
    /* Only a forged log can put the cut off for this long. */
    if (encoder->piece &&
        (encoder->walk.at.pt.out > encoder->piece->trace + encoder->piece_size - 2 * VT_PT_SLACK ||
         encoder->piece->events.bytes->len > 2 * EVENTS_MAX_SIZE))
        end_piece(encoder);
    begin_piece(encoder);
}

/* A piece is decoded against the code as it was at its start, so newer code needs a new piece. */
static void enter_replaced(struct vt_encoder *encoder, const struct vt_word *word)
{
    vt_walk_end_path(&encoder->walk, word->address);
    encoder->walk.at.path_end += word->remaining.instructions;
    encoder->walk.at.word = word;
    encoder->now_ns = MAX(encoder->now_ns, word->replaced_ns);
    end_piece(encoder);
}

static void put_event(struct vt_encoder *encoder, enum vt_event_kind kind, uint64_t instruction,
                      uint64_t number)
{
    struct vt_event_writer *events = &encoder->piece->events;

    vt_event_put(events, kind, MAX(instruction, events->instruction), &number, 1, NULL, 0);
}

static void put_time(struct vt_encoder *encoder, uint64_t instruction, uint64_t tsc)
{
    encoder->now_ns = MAX(encoder->now_ns, vt_clock_ns(&encoder->clock, tsc));
    put_event(encoder, VT_EVENT_TIME, instruction, encoder->now_ns - encoder->walk.start_ns);
}

/* Moves time on to @tsc, and returns by how much. */
static uint64_t wait_until(struct vt_encoder *encoder, uint64_t tsc)
{
    uint64_t start_ns = encoder->now_ns;

    encoder->now_ns = MAX(start_ns, vt_clock_ns(&encoder->clock, tsc));
    return encoder->now_ns - start_ns;
}

static void add_time(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_log_time time;

    vt_cursor_read(log, &time, sizeof(time));
    put_time(encoder, instructions_done(encoder), time.start_tsc);
    if (time.end_tsc <= time.start_tsc)
        return;

    uint64_t stalled_ns = wait_until(encoder, time.end_tsc);

    put_event(encoder, VT_EVENT_STALL, instructions_done(encoder), stalled_ns);
    encoder->totals.stalled_ns += stalled_ns;
    encoder->totals.spun_ns +=
        MIN(stalled_ns, (uint64_t)(VT_SPIN_CYCLES * encoder->clock.ns_per_tick));
}

static void put_syscall(struct vt_encoder *encoder, const struct vt_log_syscall *call)
{
    struct vt_walk_state *at = &encoder->walk.at;
    struct vt_event_writer *events = &encoder->piece->events;

    put_time(encoder, at->path_end, call->start_tsc);
    if (!vt_encoder_is_stopped(encoder)) {
        vt_pt_branches(&at->pt, at->word->remaining.branches, 0);
        vt_pt_tsc(&at->pt, encoder->now_ns);
        vt_pt_disable(&at->pt);
        at->word = &disabled;
    }
    vt_event_put(events, VT_EVENT_SYSCALL, events->instruction,
                 (uint64_t[]){call->number, wait_until(encoder, call->end_tsc), call->arguments[0],
                              call->arguments[1], call->result},
                 5, NULL, 0);
    vt_pt_tsc(&at->pt, encoder->now_ns);
    if (call->number == SYS_rt_sigreturn)
        vt_walk_forget_returns(&encoder->walk);
}

static void add_sample(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_piece *piece = encoder->piece;
    struct vt_log_sample sample;

    vt_cursor_read(log, &sample, sizeof(sample));
    if (sample.word >= __atomic_load_n(&encoder->walk.cache->word_count, __ATOMIC_ACQUIRE) ||
        encoder->walk.cache->words[sample.word].kind != VT_WORD_PROBE)
        return;

    const struct vt_word *word = &encoder->walk.cache->words[sample.word];
    const struct vt_soft_site *site = word->site;
    const uint8_t *bytes = vt_cursor_take(log, vt_sample_size(site->plan));
    uint64_t instruction = encoder->walk.at.path_end - word->remaining.instructions;

    if (!bytes || instruction < piece->events.instruction)
        return;
    if (!encoder->last_samples.count || encoder->last_samples.instruction != instruction)
        encoder->last_samples = (typeof(encoder->last_samples)){
            instruction, 0, piece->events.bytes->len, piece->events.instruction};
    encoder->last_samples.count++;
    piece->samples++;
    piece->has_snapshots |= !site->plan;
    if (site->plan) {
        put_time(encoder, instruction, sample.tsc);
        vt_event_put(&piece->events, VT_EVENT_SAMPLE, instruction,
                     (uint64_t[]){site->id, sample.weight, sample.unreadable}, 3, bytes,
                     site->plan->sample_size);
    } else {
        vt_event_put(&piece->events, VT_EVENT_SNAPSHOT, instruction,
                     (uint64_t[]){(uint64_t)site, sample.weight}, 2, bytes,
                     sizeof(struct vt_snapshot));
    }
}

/* Takes what stopped vt_walk_words(), and returns what follows it. */
static const uint32_t *add_special(struct vt_encoder *encoder, const uint32_t *at,
                                   const uint32_t *end)
{
    struct vt_cursor log = vt_cursor(at, (end - at) * sizeof(*at));
    uint32_t id = vt_cursor_uint(&log, sizeof(id));
    struct vt_log_syscall call;

    if (id == VT_LOG_PAD)
        return end;
    if (id == VT_LOG_TIME) {
        add_time(encoder, &log);
    } else if (id == VT_LOG_SAMPLE) {
        add_sample(encoder, &log);
    } else if (id == VT_LOG_SYSCALL) {
        vt_cursor_read(&log, &call, sizeof(call));
        put_syscall(encoder, &call);
    } else if (id < __atomic_load_n(&encoder->walk.cache->word_count, __ATOMIC_ACQUIRE) &&
               encoder->walk.cache->words[id].kind == VT_WORD_ARRIVED) {
        enter_replaced(encoder, &encoder->walk.cache->words[id]);
    }
    return (const uint32_t *)log.at;
}

void vt_encoder_add(struct vt_encoder *encoder, const uint32_t *log, size_t count)
{
    const uint32_t *end = log + count;

    vt_clock_update(&encoder->clock);
    encoder->totals.words += count;
    while (log < end) {
        make_room(encoder);

        size_t fits = MAX(room(encoder) / VT_WORD_MAX_BYTES, 1);
        const uint32_t *limit = log + MIN(fits, (size_t)(end - log));

        log = vt_walk_words(&encoder->walk, log, limit);
        if (log < limit)
            log = add_special(encoder, log, end);
    }
}

void vt_encoder_syscall(struct vt_encoder *encoder, const struct vt_log_syscall *call)
{
    vt_clock_update(&encoder->clock);
    make_room(encoder);
    put_syscall(encoder, call);
}

/* The thread will pass the probes at this instruction again. */
static void drop_repeated_samples(struct vt_encoder *encoder)
{
    struct vt_piece *piece = encoder->piece;

    if (!encoder->last_samples.count ||
        encoder->last_samples.instruction < encoder->walk.at.path_end)
        return;
    g_byte_array_set_size(piece->events.bytes, encoder->last_samples.events_size);
    piece->events.instruction = encoder->last_samples.events_instruction;
    piece->samples -= encoder->last_samples.count;
    encoder->last_samples.count = 0;
}

void vt_encoder_stop(struct vt_encoder *encoder, struct vt_position position)
{
    struct vt_walk_state *at = &encoder->walk.at;

    if (!vt_encoder_is_stopped(encoder)) {
        make_room(encoder);
        if (position.kind == VT_POSITION_ON_PATH) {
            vt_pt_branches(&at->pt, at->word->remaining.branches - position.remaining.branches, 0);
            at->path_end -= position.remaining.instructions;
        } else {
            vt_walk_end_path(&encoder->walk, position.address);
        }
        interrupt(&at->pt, position.address);
        at->word = &disabled;
        drop_repeated_samples(encoder);
    }
    vt_walk_forget_returns(&encoder->walk);
    encoder->now_ns = MAX(encoder->now_ns, vt_now_ns());
    if (encoder->piece)
        put_event(encoder, VT_EVENT_TIME, at->path_end, encoder->now_ns - encoder->walk.start_ns);
}
