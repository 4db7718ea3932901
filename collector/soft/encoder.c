#include "collector/soft/encoder.h"

#include <sys/syscall.h>

#include "collector/soft/samples.h"
#include "collector/soft/sites.h"
#include "lib/base/units.h"
#include "lib/recording/memory.h"

#define CLOSING_BYTES 4096
#define AFTERMATH_BYTES 256
#define WINDOW_BATCH 1024
#define EVENTS_MAX_SIZE (2 << 20)
/* Trace that comes slowly is slow to decode too, and small pieces share that out better. */
#define SLOW_PIECE_SIZE (VT_PIECE_MAX_SIZE / 4)
#define SLOW_PIECE_NS (2 * VT_MS)
/* Shortcuts log few words, and add a nanosecond to about this many instructions. */
#define INSTRUCTIONS_PER_NS 10

static const struct vt_word disabled = {.remaining.end = VT_END_DISABLED};

void vt_encoder_init(struct vt_encoder *encoder, const struct vt_cache *cache,
                     struct vt_output *output, uint32_t stream, size_t ring_size)
{
    *encoder = (struct vt_encoder){output, stream, MIN(ring_size, VT_PIECE_MAX_SIZE)};
    encoder->walk = (struct vt_walk){.at.word = &disabled, .cache = cache};
    vt_memos_init(&encoder->memos, ring_size);
    encoder->muted_word = &disabled;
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
    encoder->piece_limit = encoder->piece_size;
    encoder->last_samples.count = 0;
    encoder->walk.at.pt = (struct vt_pt_writer){encoder->piece->trace->data};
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
    piece->size = encoder->walk.at.pt.out - piece->trace->data;
    piece->header.end_ns = encoder->now_ns;
    piece->header.count = instructions_done(encoder);

    uint64_t cost_ns = (uint64_t)vt_logging_cost_ns(encoder->totals) + encoder->totals.stalled_ns;

    piece->cost_ns =
        MAX(cost_ns - encoder->reported_cost_ns, piece->header.count / INSTRUCTIONS_PER_NS);
    encoder->reported_cost_ns = cost_ns;
    if (encoder->window.open) {
        piece->operands = vt_output_new_operands(encoder->output);
        vt_window_end_piece(&encoder->window, piece);
    }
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
    size_t used = encoder->walk.at.pt.out - encoder->piece->trace->data + CLOSING_BYTES;

    return used < encoder->piece_limit ? encoder->piece_limit - used : 0;
}

static bool is_full(const struct vt_encoder *encoder)
{
    return room(encoder) < VT_WORD_MAX_BYTES || vt_window_is_full(&encoder->window) ||
           encoder->piece->events.bytes->len > EVENTS_MAX_SIZE ||
           (encoder->walk.at.pt.out - encoder->piece->trace->data > SLOW_PIECE_SIZE &&
            encoder->now_ns - encoder->walk.start_ns > SLOW_PIECE_NS);
}

/* Cuts a piece that is full, and makes sure that there is one. */
static void make_room(struct vt_encoder *encoder)
{
    if (encoder->piece && is_full(encoder))
        vt_encoder_flush(encoder);
    /* Only a forged log can put the cut off for this long. */
    if (encoder->piece && (encoder->walk.at.pt.out > encoder->piece->trace->data +
                                                         encoder->piece_size - 2 * VT_PT_SLACK ||
                           encoder->piece->events.bytes->len > 2 * EVENTS_MAX_SIZE))
        end_piece(encoder);
    begin_piece(encoder);
}

/* As an address filter does, where the last word's path ends by leaving for @address. */
static void leave_filter(struct vt_encoder *encoder, uint64_t address)
{
    struct vt_walk_state *at = &encoder->walk.at;

    vt_pt_branches(&at->pt, at->word->remaining.branches, 0);
    /* A jump may be a conditional one that is already traced, or only a fall into the next
     * function. */
    if (at->word->remaining.end == VT_END_JUMP)
        interrupt(&at->pt, address);
    else
        vt_pt_ip(&at->pt, VT_PT_TIP_PGD, address);
    vt_walk_forget_returns(&encoder->walk);
}

/* Any arrival, where the walk takes only the common ones. */
static void arrive(struct vt_encoder *encoder, const struct vt_word *word)
{
    if (!vt_word_is_excluded(word))
        vt_walk_end_path(&encoder->walk, word->address);
    else if (!vt_encoder_is_stopped(encoder))
        leave_filter(encoder, word->address);
    encoder->walk.at.path_end += word->remaining.instructions;
    encoder->walk.at.word = word;
    /* A piece is decoded against the code as it was at its start. */
    if (word->replaced_ns > encoder->walk.start_ns) {
        encoder->now_ns = MAX(encoder->now_ns, word->replaced_ns);
        end_piece(encoder);
    }
}

static void put_event(struct vt_encoder *encoder, enum vt_event_kind kind, uint64_t instruction,
                      uint64_t number)
{
    struct vt_event_writer *events = &encoder->piece->events;

    vt_event_put(events, kind, MAX(instruction, events->instruction), &number, 1, NULL, 0);
}

void vt_encoder_put_time(struct vt_encoder *encoder, uint64_t instruction, uint64_t tsc)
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
    if (encoder->muted)
        return;
    vt_encoder_put_time(encoder, instructions_done(encoder), time.start_tsc);
    if (time.end_tsc <= time.start_tsc)
        return;

    uint64_t stalled_ns = wait_until(encoder, time.end_tsc);

    put_event(encoder, VT_EVENT_STALL, instructions_done(encoder), stalled_ns);
    encoder->totals.stalled_ns += stalled_ns;
}

static void put_syscall(struct vt_encoder *encoder, const struct vt_log_syscall *call)
{
    struct vt_walk_state *at = &encoder->walk.at;

    encoder->quiet_words = 0;
    if (encoder->muted)
        return;

    struct vt_event_writer *events = &encoder->piece->events;

    vt_encoder_put_time(encoder, at->path_end, call->start_tsc);
    if (!vt_encoder_is_stopped(encoder)) {
        vt_pt_branches(&at->pt, at->word->remaining.branches, 0);
        vt_pt_tsc(&at->pt, encoder->now_ns);
        vt_pt_disable(&at->pt);
        at->word = &disabled;
        vt_window_settle(&encoder->window);
    }
    vt_event_put(events, VT_EVENT_SYSCALL, events->instruction,
                 (uint64_t[]){call->number, wait_until(encoder, call->end_tsc), call->arguments[0],
                              call->arguments[1], call->result},
                 5, NULL, 0);
    vt_pt_tsc(&at->pt, encoder->now_ns);
    if (call->number == SYS_rt_sigreturn)
        vt_walk_forget_returns(&encoder->walk);
}

static const struct vt_word *find_word(const struct vt_encoder *encoder, uint32_t id)
{
    return vt_cache_find_word(encoder->walk.cache, id);
}

static uint64_t stamp(struct vt_encoder *encoder, uint64_t instruction, uint64_t tsc)
{
    if (encoder->muted)
        wait_until(encoder, tsc);
    else
        vt_encoder_put_time(encoder, instruction, tsc);
    return encoder->now_ns;
}

static void add_sample(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_log_sample sample;

    vt_cursor_read(log, &sample, sizeof(sample));

    const struct vt_word *probe = vt_encoder_find_probe(encoder, sample.word);
    const uint8_t *bytes = probe ? vt_cursor_take(log, vt_sample_size(probe->site->plan)) : NULL;

    if (bytes && probe->site->roles) {
        encoder->quiet_words = 0;
        encoder->marker_address = probe->address;
        encoder->hooks.entered(encoder->hooks.data, probe, sample.nested,
                               stamp(encoder, instructions_done(encoder), sample.tsc));
    } else if (bytes && !vt_encoder_is_stopped(encoder)) {
        vt_encoder_put_sample(encoder, probe, &sample, bytes);
    }
}

static void add_return(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_log_return record;

    vt_cursor_read(log, &record, sizeof(record));
    encoder->hooks.returned(
        encoder->hooks.data, record.kind, record.address,
        stamp(encoder, record.address ? encoder->walk.at.path_end : instructions_done(encoder),
              record.tsc));
}

/* What follows does not continue the records so far. The thread is stopped. */
static void break_window(struct vt_encoder *encoder)
{
    vt_encoder_flush(encoder);
    vt_window_discard(&encoder->window);
}

static void stop_at(struct vt_encoder *encoder, struct vt_position position)
{
    struct vt_walk_state *at = &encoder->walk.at;
    bool rewound = position.kind == VT_POSITION_ON_PATH && position.address == at->word->address;

    if (!vt_encoder_is_stopped(encoder)) {
        make_room(encoder);
        if (position.kind == VT_POSITION_ON_PATH) {
            vt_pt_branches(&at->pt, at->word->remaining.branches - position.remaining.branches, 0);
            at->path_end -= position.remaining.instructions;
        } else {
            vt_walk_end_path(&encoder->walk, position.address);
        }
        interrupt(&at->pt, position.address);
        vt_encoder_drop_repeated(encoder);
    }
    at->word = &disabled;
    vt_walk_forget_returns(&encoder->walk);

    /* A thread that is put back to its last word may have logged records beyond it. */
    bool ran = vt_window_stop(&encoder->window,
                              position.kind == VT_POSITION_ON_PATH ? position.address : 0);

    if (position.lost_record || (ran && rewound))
        break_window(encoder);
}

void vt_encoder_set_window(struct vt_encoder *encoder, bool open)
{
    if (encoder->window.open != open)
        break_window(encoder);
    encoder->window.open = open;
}

static void add_allocation(struct vt_encoder *encoder, uint32_t tag, struct vt_cursor *log)
{
    struct vt_log_request request;
    struct vt_log_block block;

    if (tag == VT_LOG_REQUEST) {
        vt_cursor_read(log, &request, sizeof(request));
        encoder->window.request = request.size * request.count;
    } else if (vt_cursor_read(log, &block, sizeof(block)) && block.address && !encoder->muted) {
        struct vt_event_writer *events = &encoder->piece->events;

        vt_event_put(
            events, VT_EVENT_ALLOCATION, MAX(instructions_done(encoder), events->instruction),
            (uint64_t[]){block.address, encoder->window.request, block.return_address}, 3, NULL, 0);
    }
}

static void add_window(struct vt_encoder *encoder, struct vt_cursor *log)
{
    struct vt_log_window record;

    vt_cursor_read(log, &record, sizeof(record));
    stop_at(encoder, vt_position_at(find_word(encoder, record.word) ?: encoder->walk.at.word));
    vt_encoder_set_window(encoder, record.opens);
    if (record.opens && encoder->walk.cache->schedule)
        vt_schedule_count_window(encoder->walk.cache->schedule, &encoder->turns);
}

/* Takes what the walk stopped at, and returns what follows it. */
static const uint32_t *add_special(struct vt_encoder *encoder, const uint32_t *at,
                                   const uint32_t *end)
{
    struct vt_cursor log = vt_cursor(at, (end - at) * sizeof(*at));
    uint32_t id = vt_cursor_uint(&log, sizeof(id));
    const struct vt_word *word = find_word(encoder, id);
    struct vt_log_syscall call;

    if (id == VT_LOG_PAD)
        return end;
    if (vt_log_is_quick(id))
        return vt_encoder_take_quick(encoder, at, at + 1, end);
    if (id == VT_LOG_TIME) {
        add_time(encoder, &log);
    } else if (id == VT_LOG_SAMPLE) {
        add_sample(encoder, &log);
    } else if (id == VT_LOG_RETURN) {
        add_return(encoder, &log);
    } else if (id == VT_LOG_REQUEST || id == VT_LOG_BLOCK) {
        add_allocation(encoder, id, &log);
    } else if (id == VT_LOG_WINDOW) {
        add_window(encoder, &log);
    } else if (id == VT_LOG_SYSCALL) {
        vt_cursor_read(&log, &call, sizeof(call));
        put_syscall(encoder, &call);
    } else if (word && word->chained_to && word->replaced_ns > encoder->walk.start_ns &&
               !encoder->muted) {
        /* The chain's first word only arrives, and does nothing when the next piece takes it again.
         */
        arrive(encoder, vt_word_first(word));
        return at;
    } else if (word && word->kind == VT_WORD_ARRIVED && !encoder->muted) {
        vt_window_settle(&encoder->window);
        arrive(encoder, word);
    }
    return (const uint32_t *)log.at;
}

static const uint32_t *skip_words(struct vt_encoder *encoder, const uint32_t *log,
                                  const uint32_t *end)
{
    const uint32_t *start = log;

    while (log < end && *log < VT_MAX_WORDS)
        log++;
    if (log > start)
        encoder->muted_word = find_word(encoder, log[-1]) ?: &disabled;
    encoder->quiet_words += log - start;
    return log;
}

static const uint32_t *take_words(struct vt_encoder *encoder, const uint32_t *log,
                                  const uint32_t *end)
{
    const uint32_t *next = encoder->muted
                               ? skip_words(encoder, log, end)
                               : vt_memos_walk(&encoder->memos, &encoder->walk, log, end);

    if (next > log)
        encoder->marker_address = 0;
    return next;
}

/* The most words that the piece surely has room for. */
static size_t make_room_for_words(struct vt_encoder *encoder, size_t wanted)
{
    if (encoder->muted)
        return wanted;
    make_room(encoder);
    return CLAMP(room(encoder) / VT_WORD_MAX_BYTES, 1, wanted);
}

static const uint32_t *add_in_window(struct vt_encoder *encoder, const uint32_t *log,
                                     const uint32_t *end)
{
    uint32_t batch[1 + WINDOW_BATCH + VT_SEGMENT_SLACK / 4] = {0}, *words = batch + 1;
    size_t most = make_room_for_words(encoder, WINDOW_BATCH), count = most;

    log = vt_window_split(&encoder->window, &encoder->walk, log, end, words, &count);
    take_words(encoder, words, words + count);
    if (encoder->muted && log < end && count < most && *log < VT_MAX_WORDS) {
        vt_window_settle(&encoder->window);
        take_words(encoder, log, log + 1);
    }
    if (encoder->muted)
        vt_window_discard(&encoder->window);
    if (log == end || count == most)
        return log;
    /* One sample alone, since the words after it have records between them. */
    return vt_log_is_quick(*log) ? vt_encoder_take_quick(encoder, log, log + 1, end)
                                 : add_special(encoder, log, end);
}

size_t vt_encoder_add(struct vt_encoder *encoder, const uint32_t *first, size_t count,
                      size_t enough)
{
    const uint32_t *log = first, *end = log + count, *pause = log + MIN(count, enough);

    while (log < pause) {
        if (encoder->window.open) {
            const uint32_t *start = log;

            log = add_in_window(encoder, log, end);
            encoder->totals.window_words += log - start;
            continue;
        }

        const uint32_t *limit = log + make_room_for_words(encoder, pause - log);

        log = take_words(encoder, log, limit);
        if (log < limit)
            log = vt_log_is_quick(*log) ? vt_encoder_take_quick(encoder, log, limit, end)
                                        : add_special(encoder, log, end);
    }
    encoder->totals.words += log - first;
    return log - first;
}

void vt_encoder_add_word(struct vt_encoder *encoder, uint32_t word)
{
    /* The walk reads a little to either side. */
    uint32_t log[1 + VT_SEGMENT_SLACK / 4] = {0, word};

    vt_encoder_add(encoder, log + 1, 1, 1);
}

void vt_encoder_syscall(struct vt_encoder *encoder, const struct vt_log_syscall *call)
{
    vt_clock_update(&encoder->clock);
    if (!encoder->muted)
        make_room(encoder);
    put_syscall(encoder, call);
}

struct vt_position vt_position_at(const struct vt_word *word)
{
    return (struct vt_position){VT_POSITION_ON_PATH, word->address, word->remaining};
}

void vt_encoder_stop(struct vt_encoder *encoder, struct vt_position position)
{
    stop_at(encoder, position);
    encoder->now_ns = MAX(encoder->now_ns, vt_now_ns());
    if (encoder->piece && !encoder->muted)
        put_event(encoder, VT_EVENT_TIME, encoder->walk.at.path_end,
                  encoder->now_ns - encoder->walk.start_ns);
}

void vt_encoder_cut_soon(struct vt_encoder *encoder)
{
    if (encoder->piece)
        encoder->piece_limit -= room(encoder) - MIN(room(encoder), AFTERMATH_BYTES);
}

void vt_encoder_mute(struct vt_encoder *encoder, uint64_t address)
{
    if (encoder->muted)
        return;
    encoder->muted_word = encoder->walk.at.word;
    stop_at(encoder, address ? (struct vt_position){VT_POSITION_ARRIVING, address}
                             : vt_position_at(encoder->muted_word));
    vt_encoder_flush(encoder);
    encoder->muted = true;
}

void vt_encoder_unmute(struct vt_encoder *encoder)
{
    encoder->muted = false;
    make_room(encoder);
    arrive(encoder, encoder->muted_word);
}
