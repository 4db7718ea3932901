#include "collector/soft/encoder.h"

#include <sys/syscall.h>

#include "collector/soft/sites.h"
#include "lib/base/units.h"

/* The most that one word writes: a flush of branches, and two addresses. */
#define WORD_MAX_BYTES 32
#define CLOSING_BYTES 4096
#define EVENTS_MAX_SIZE (2 << 20)
#define BRANCH_MASK (VT_PT_MAX_BRANCHES - 1)

static const struct vt_word disabled = {.remaining.end = VT_END_DISABLED};

void vt_encoder_init(struct vt_encoder *encoder, const struct vt_cache *cache,
                     struct vt_output *output, uint32_t stream, size_t piece_size)
{
    *encoder = (struct vt_encoder){cache, output, stream, piece_size, .walk.word = &disabled};
    vt_clock_init(&encoder->clock);
    encoder->now_ns = encoder->clock.later.time_ns;
}

/* The instructions before the last word's. */
static uint64_t instructions_done(const struct vt_encoder *encoder)
{
    return encoder->walk.path_end - encoder->walk.word->remaining.instructions;
}

static void begin_piece(struct vt_encoder *encoder)
{
    if (encoder->piece)
        return;
    encoder->piece = vt_output_new_piece(encoder->output);
    encoder->piece->header = (struct vt_chunk_header){VT_CHUNK_TRACE, encoder->stream,
                                                      encoder->next_position++, encoder->now_ns};
    encoder->last_samples.count = 0;
    encoder->walk.pt = (struct vt_pt_writer){encoder->piece->trace};
    encoder->walk.path_end = encoder->walk.word->remaining.instructions;
    encoder->walk.return_count = 0;
    vt_pt_sync(&encoder->walk.pt, encoder->now_ns);
    if (!vt_encoder_is_stopped(encoder))
        vt_pt_ip(&encoder->walk.pt, VT_PT_TIP_PGE, encoder->walk.word->address);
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
        interrupt(&encoder->walk.pt, encoder->walk.word->address);
    piece->size = encoder->walk.pt.out - piece->trace;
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
    size_t used = encoder->walk.pt.out - encoder->piece->trace + CLOSING_BYTES;

    return used < encoder->piece_size ? encoder->piece_size - used : 0;
}

/* Cuts a piece that is full, and makes sure that there is one. */
static void make_room(struct vt_encoder *encoder)
{
    if (encoder->piece &&
        (room(encoder) < WORD_MAX_BYTES || encoder->piece->events.bytes->len > EVENTS_MAX_SIZE))
        vt_encoder_flush(encoder);
    /* Only a forged log can put the cut off for this long. */
    if (encoder->piece &&
        (encoder->walk.pt.out > encoder->piece->trace + encoder->piece_size - 2 * VT_PT_SLACK ||
         encoder->piece->events.bytes->len > 2 * EVENTS_MAX_SIZE))
        end_piece(encoder);
    begin_piece(encoder);
}

static inline void push_return(struct vt_walk *walk, uint64_t *returns)
{
    returns[++walk->return_top % VT_RETURN_STACK] = walk->word->end_address;
    walk->return_count += walk->return_count < VT_RETURN_STACK;
}

/* Writes the rest of the last word's path, which ended by going to @address. */
static inline __attribute__((always_inline)) void
end_path(struct vt_walk *walk, uint64_t *returns, uint64_t address,
         void (*put_ip)(struct vt_pt_writer *, enum vt_pt_ip_packet, uint64_t))
{
    struct vt_remaining path = walk->word->remaining;

    if (path.end == VT_END_RETURN) {
        if (walk->return_count && returns[walk->return_top % VT_RETURN_STACK] == address) {
            walk->return_top--;
            walk->return_count--;
            vt_pt_branches(&walk->pt, path.branches + 1, true);
            return;
        }
        /* Decoders differ on whether such a return pops; with an empty stack it cannot matter. */
        walk->return_count = 0;
    }
    vt_pt_branches(&walk->pt, path.branches, false);
    if (path.end == VT_END_CALL || path.end == VT_END_INDIRECT_CALL)
        push_return(walk, returns);
    if (path.end <= VT_END_CALL)
        return;
    if (G_UNLIKELY(path.end == VT_END_CYCLE))
        put_ip(&walk->pt, VT_PT_TIP_PGD, address);
    put_ip(&walk->pt, path.end < VT_END_CYCLE ? VT_PT_TIP : VT_PT_TIP_PGE, address);
}

/* Encodes up to @end or to the first word that is not plain, and returns where it stopped. */
static const uint32_t *encode_words(struct vt_encoder *encoder, const uint32_t *log,
                                    const uint32_t *end)
{
    const struct vt_word *words = encoder->cache->words;
    uint32_t word_count = __atomic_load_n(&encoder->cache->word_count, __ATOMIC_ACQUIRE);
    uint64_t start_ns = encoder->piece->header.start_ns;
    struct vt_walk walk = encoder->walk;

    for (; log < end; log++) {
        uint32_t id = *(const volatile uint32_t *)log;

        if (G_UNLIKELY(id >= word_count))
            break;

        const struct vt_word *word = &words[id];

        if (word->kind == VT_WORD_TAKEN) {
            vt_pt_branches(&walk.pt,
                           (walk.word->remaining.branches - word->source_branches) & BRANCH_MASK,
                           true);
        } else {
            if (G_UNLIKELY(word->kind != VT_WORD_ARRIVED) && word->replaced_ns > start_ns)
                break;
            end_path(&walk, encoder->returns, word->address, vt_pt_user_ip);
        }
        walk.path_end += word->remaining.instructions - word->source_instructions;
        walk.word = word;
    }
    encoder->walk = walk;
    return log;
}

/* A piece is decoded against the code as it was at its start, so newer code needs a new piece. */
static void enter_replaced(struct vt_encoder *encoder, const struct vt_word *word)
{
    end_path(&encoder->walk, encoder->returns, word->address, vt_pt_ip);
    encoder->walk.path_end += word->remaining.instructions;
    encoder->walk.word = word;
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
    put_event(encoder, VT_EVENT_TIME, instruction,
              encoder->now_ns - encoder->piece->header.start_ns);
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
    struct vt_walk *walk = &encoder->walk;
    struct vt_event_writer *events = &encoder->piece->events;

    put_time(encoder, walk->path_end, call->start_tsc);
    if (!vt_encoder_is_stopped(encoder)) {
        vt_pt_branches(&walk->pt, walk->word->remaining.branches, false);
        vt_pt_tsc(&walk->pt, encoder->now_ns);
        vt_pt_disable(&walk->pt);
        walk->word = &disabled;
    }
    vt_event_put(events, VT_EVENT_SYSCALL, events->instruction,
                 (uint64_t[]){call->number, wait_until(encoder, call->end_tsc), call->arguments[0],
                              call->arguments[1], call->result},
                 5, NULL, 0);
    vt_pt_tsc(&walk->pt, encoder->now_ns);
    if (call->number == SYS_rt_sigreturn)
        walk->return_count = 0;
}

static void add_sample(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_piece *piece = encoder->piece;
    struct vt_log_sample sample;

    vt_cursor_read(log, &sample, sizeof(sample));
    if (sample.word >= __atomic_load_n(&encoder->cache->word_count, __ATOMIC_ACQUIRE) ||
        encoder->cache->words[sample.word].kind != VT_WORD_PROBE)
        return;

    const struct vt_word *word = &encoder->cache->words[sample.word];
    const struct vt_soft_site *site = word->site;
    const uint8_t *bytes = vt_cursor_take(log, vt_sample_size(site->plan));
    uint64_t instruction = encoder->walk.path_end - word->remaining.instructions;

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

/* Takes what stopped encode_words(), and returns what follows it. */
static const uint32_t *add_special(struct vt_encoder *encoder, const uint32_t *at,
                                   const uint32_t *end)
{
    struct vt_cursor log = vt_cursor(at, (end - at) * sizeof(*at));
    uint32_t id = vt_cursor_uint(&log, sizeof(id));
    struct vt_log_syscall call;

    if (id == VT_LOG_TIME) {
        add_time(encoder, &log);
    } else if (id == VT_LOG_SAMPLE) {
        add_sample(encoder, &log);
    } else if (id == VT_LOG_SYSCALL) {
        vt_cursor_read(&log, &call, sizeof(call));
        put_syscall(encoder, &call);
    } else if (id < __atomic_load_n(&encoder->cache->word_count, __ATOMIC_ACQUIRE) &&
               encoder->cache->words[id].kind == VT_WORD_REPLACED) {
        enter_replaced(encoder, &encoder->cache->words[id]);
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

        size_t fits = MAX(room(encoder) / WORD_MAX_BYTES, 1);
        const uint32_t *limit = log + MIN(fits, (size_t)(end - log));

        log = encode_words(encoder, log, limit);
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

    if (!encoder->last_samples.count || encoder->last_samples.instruction < encoder->walk.path_end)
        return;
    g_byte_array_set_size(piece->events.bytes, encoder->last_samples.events_size);
    piece->events.instruction = encoder->last_samples.events_instruction;
    piece->samples -= encoder->last_samples.count;
    encoder->last_samples.count = 0;
}

void vt_encoder_stop(struct vt_encoder *encoder, struct vt_position position)
{
    struct vt_walk *walk = &encoder->walk;

    if (!vt_encoder_is_stopped(encoder)) {
        make_room(encoder);
        if (position.kind == VT_POSITION_ON_PATH) {
            vt_pt_branches(&walk->pt,
                           (walk->word->remaining.branches - position.remaining.branches) &
                               BRANCH_MASK,
                           false);
            walk->path_end -= position.remaining.instructions;
        } else {
            end_path(walk, encoder->returns, position.address, vt_pt_ip);
        }
        interrupt(&walk->pt, position.address);
        walk->word = &disabled;
        drop_repeated_samples(encoder);
    }
    walk->return_count = 0;
    encoder->now_ns = MAX(encoder->now_ns, vt_now_ns());
    if (encoder->piece)
        put_event(encoder, VT_EVENT_TIME, walk->path_end,
                  encoder->now_ns - encoder->piece->header.start_ns);
}
