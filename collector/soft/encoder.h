/*
 * Turns one thread's log into a stream of Intel PT, with the events that lie along it.
 *
 * The log is untrusted: a forged one gives a wrong trace, and nothing worse. Each piece starts at a
 * sync point and ends with tracing disabled, so that it decodes alone.
 */
#pragma once

#include "collector/soft/clock.h"
#include "collector/soft/memory/schedule.h"
#include "collector/soft/memory/window.h"
#include "collector/soft/memos.h"

/* Where a stopped thread is, given all that its log holds. */
struct vt_position {
    enum {
        VT_POSITION_ON_PATH,       /* with @remaining of the last word's path still to run */
        VT_POSITION_ARRIVING,      /* that path has ended */
        VT_POSITION_AFTER_SYSCALL, /* it ended in a system call, which may yet be restarted */
    } kind;
    uint64_t address;
    struct vt_remaining remaining;
    bool lost_record; /* an instruction ran whose operands are not in the log */
};

struct vt_position vt_position_at(const struct vt_word *word);

/* Called as the log tells of a marker's function being entered, and of a watched call ending. */
struct vt_encoder_hooks {
    void (*entered)(void *data, const struct vt_word *probe, unsigned nested, uint64_t time_ns);
    void (*returned)(void *data, enum vt_watch_kind kind, uint64_t address, uint64_t time_ns);
    void *data;
};

struct vt_encoder {
    struct vt_output *output;
    uint32_t stream;
    size_t piece_size;

    struct vt_encoder_hooks hooks;
    bool muted;                       /* it reads the log for markers only */
    const struct vt_word *muted_word; /* the last, while it is */
    uint64_t quiet_words;             /* those since the last system call or marker */
    uint64_t marker_address;          /* if the last word was followed by a marker */

    size_t piece_limit;
    struct vt_piece *piece; /* NULL between pieces */
    uint64_t next_position;
    struct vt_walk walk;
    struct vt_memos memos;
    struct vt_window window;
    struct vt_turns turns;
    struct vt_clock clock;
    uint64_t now_ns;

    /* The samples at the last instruction that has any, and the events before them. */
    struct {
        uint64_t instruction;
        uint64_t count;
        guint events_size;
        uint64_t events_instruction;
        uint64_t samples;
    } last_samples;

    struct vt_encoder_totals {
        uint64_t words;
        uint64_t window_words; /* the part of those in windows, records included */
        uint64_t stamped_samples;
        uint64_t stalled_ns;
    } totals;
    uint64_t reported_cost_ns; /* in the pieces so far */
};

/* Roughly, what that logging has added to the thread's time. In a window, most words are records.
 */
static inline double vt_logging_cost_ns(struct vt_encoder_totals totals)
{
    return 0.8 * (double)(totals.words - totals.window_words) + 0.3 * (double)totals.window_words +
           VT_STAMPED_SAMPLE_NS * (double)totals.stamped_samples;
}

/* Its own buffers are in proportion to @ring_size. */
void vt_encoder_init(struct vt_encoder *encoder, const struct vt_cache *cache,
                     struct vt_output *output, uint32_t stream, size_t ring_size);

/*
 * Encodes from @count words of log, which hold only whole records and lie in one segment, until it
 * has taken @enough. Returns how many it took. The caller keeps the clock up to date.
 */
size_t vt_encoder_add(struct vt_encoder *encoder, const uint32_t *first, size_t count,
                      size_t enough);

/* Takes @word as if it came next in the log. */
void vt_encoder_add_word(struct vt_encoder *encoder, uint32_t word);

/* Moves time on to @tsc, and stamps the piece's @instruction with it. */
void vt_encoder_put_time(struct vt_encoder *encoder, uint64_t instruction, uint64_t tsc);

/* Ends the last word's path with @call, if the log has not done so. */
void vt_encoder_syscall(struct vt_encoder *encoder, const struct vt_log_syscall *call);

/* Disables tracing at @position, as an interrupt does. The next word enables it again. */
void vt_encoder_stop(struct vt_encoder *encoder, struct vt_position position);

/* Hands over the piece so far, unless a sample lies ahead of the last word. */
void vt_encoder_flush(struct vt_encoder *encoder);

/* Says whether a stopped thread goes on inside a window. */
void vt_encoder_set_window(struct vt_encoder *encoder, bool open);

/* Ends the piece a little further on. */
void vt_encoder_cut_soon(struct vt_encoder *encoder);

/* Stops at the last word or, if that is not 0, where its path leads to @address. */
void vt_encoder_mute(struct vt_encoder *encoder, uint64_t address);

/* Starts at the last word. */
void vt_encoder_unmute(struct vt_encoder *encoder);

static inline const struct vt_word *vt_encoder_last_word(const struct vt_encoder *encoder)
{
    return encoder->muted ? encoder->muted_word : encoder->walk.at.word;
}

static inline bool vt_encoder_is_stopped(const struct vt_encoder *encoder)
{
    return vt_word_is_excluded(encoder->walk.at.word);
}
