/*
 * The memory that vtrace shares with a target under the soft source.
 *
 * An address space has one struct vt_shared, which vtrace writes. Each traced thread has a struct
 * vt_area, which both sides write: vtrace trusts nothing in it. The thread runs in a view of its
 * own: its area, and VT_AREA_SPAN above that a read-execute mapping of the struct vt_shared. So one
 * copy of the code reaches each thread's state relative to RIP, which processors forward from store
 * to load far faster than a segment-relative access.
 *
 * Translated code keeps the log's pointer in R11, the register that compilers use least, and the
 * program's R11 in the area. In memory, the pointer would chain each branch to the one before.
 */
#pragma once

/* Why translated code entered the runtime: the low bits of ECX. RCX itself is in the area. */
#define VT_REASON_FULL 0    /* a log segment filled, with the last word */
#define VT_REASON_LINK 1    /* a direct branch to area.target, which has no translation */
#define VT_REASON_LOOKUP 2  /* the same for an indirect branch */
#define VT_REASON_SAMPLE 3  /* a probe is due; the upper bits of ECX are its word */
#define VT_REASON_SYSCALL 4 /* at a `syscall`, which area.target follows */
#define VT_REASON_SYSRET 5  /* that system call has returned */
#define VT_REASON_SIGRET 6  /* it was rt_sigreturn, to area.return_to */
#define VT_REASON_NATIVE 7  /* at area.target, an instruction that cannot run in the cache */
#define VT_REASON_RETURN 8  /* a return to area.target, which may end a watched call */
#define VT_REASON_ROOM 9    /* a segment has no room for a record; ECX has a word, as for a probe */
#define VT_REASON_LANES 10  /* a record needs the values of a masked access; ECX likewise */
#define VT_REASON_STRING 11 /* a string instruction needs its preface; ECX likewise */
#define VT_REASON_BITS 4
#define VT_REASON_MASK 15

/* Offsets in struct vt_area, for machine code. Registers are in DWARF order. */
#define VT_AREA_LOG 0
#define VT_AREA_TARGET 8
#define VT_AREA_REGISTER(number) (16 + 8 * (number))
#define VT_AREA_RCX VT_AREA_REGISTER(2)
#define VT_AREA_R11 VT_AREA_REGISTER(11)
#define VT_AREA_FLAGS 144
#define VT_AREA_RESUME 152
#define VT_AREA_RETURN_TO 160
#define VT_AREA_RESUME_R11 168
#define VT_AREA_REASON 176
#define VT_AREA_STACK_TOP (512 << 10)
#define VT_AREA_SPAN (7 << 20)

/* Where rt_sigreturn finds RIP, from the stack pointer. */
#define VT_SIGFRAME_RIP 168

#ifndef __ASSEMBLER__
#include <capture.h>
#include <lanes.h>
#include <stddef.h>

#define VT_LOOKUP_SLOTS 65536
#define VT_MAX_WORDS (4 << 20)
#define VT_MAX_PROBES 61440
#define VT_MAX_PLANS 4096
#define VT_MAX_WATCHED 1024
#define VT_SYSCALLS 512
#define VT_CODE_SIZE (192 << 20)
#define VT_SEGMENT_SIZE 65536
/*
 * A segment is full once the pointer is in its last bytes, where bits 8 to 15 are zero. So only one
 * word in every VT_SEGMENT_SLACK / 4 has to check.
 */
#define VT_SEGMENT_SLACK 256
#define VT_RING_MAX_SIZE (2 << 20)
/* Most answers come within this many cycles, sooner than a sleeping thread could wake. */
#define VT_SPIN_CYCLES 300000
#define VT_SYSCALL_SIZE 2
/*
 * Code may have a second translation. Under `--memory` it logs operands, for use in windows.
 * Otherwise it is a silent one, which logs nothing, for use outside the recorded phase.
 */
#define VT_TRANSLATIONS 2
/* Below this, the upper half of area.gap_left is zero. */
#define VT_GAP_OVER 0x10000

enum vt_dwarf_register {
    VT_RAX,
    VT_RDX,
    VT_RCX,
    VT_RBX,
    VT_RSI,
    VT_RDI,
    VT_RBP,
    VT_RSP,
    VT_R8,
    VT_R9,
    VT_R10,
    VT_R11,
    VT_GENERAL_REGISTERS = 16,
    VT_XMM0 = 17
};

/* The start of the runtime's image: where its gates are, as offsets. */
struct vt_runtime_header {
    uint32_t enter;           /* ECX holds the reason, and R11 the log's pointer */
    uint32_t reason_saved;    /* from here the area holds both */
    uint32_t registers_saved; /* from here it holds the general registers too */
    uint32_t flags_saved;     /* and from here the flags, until the thread leaves */
    uint32_t syscall;         /* the gates run from here to @enter */
    uint32_t syscall_done;
    uint32_t syscall_saved; /* R11 is in the area */
    uint32_t sigreturn;
    uint32_t sigreturn_armed; /* the frame's RIP is in area.return_to, and points at the next */
    uint32_t sigreturn_done;
    uint32_t sigreturn_saved; /* RCX and R11 are in the area */
};

/* What the runtime needs to know of a word. */
struct vt_point {
    uint64_t address; /* the original instruction that comes next */
    uint32_t resume;  /* offset in vt_shared.code */
    uint32_t probe;   /* or what lanes.h says, for VT_REASON_LANES and VT_REASON_STRING */
};

struct vt_probe {
    uint64_t bias;
    uint32_t period; /* the mean number of hits for each sample, or 0 to adapt */
    uint32_t plan;   /* or VT_PLAN_SNAPSHOT */
    uint8_t watches; /* a bit for each enum vt_watch_kind that it begins */
    bool waits;      /* until vtrace has seen the sample */
    bool spares;     /* while hits are rare, it takes those between samples too, with weight 0 */
    bool quick;      /* it takes every hit, and while they are frequent translated code does that */
};

#define VT_PLAN_SNAPSHOT UINT32_MAX

/* A sample for a site whose plan is not known yet. */
struct vt_snapshot {
    uint64_t general[VT_GENERAL_REGISTERS];
    uint64_t vector[8];
    uint64_t stack[8];   /* from the stack pointer up */
    uint64_t stack_size; /* the bytes of that which lie in its page */
};

enum vt_syscall_action {
    VT_SYSCALL_RUN,
    VT_SYSCALL_SIGRETURN,
    VT_SYSCALL_SUPERVISE,
    VT_SYSCALL_MEMORY, /* supervise it if it changes a watched range */
};

struct vt_range {
    uint64_t start;
    uint64_t end;
};

struct vt_shared {
    uint8_t runtime[16384];
    uint32_t lookup[VT_TRANSLATIONS]
                   [VT_LOOKUP_SLOTS]; /* by a target's low 16 bits, the first entry to try */
    uint32_t
        lookup_resume[VT_TRANSLATIONS]; /* offset in @code of the indirect jump to area.target */
    uint32_t watched_return;            /* and that of the stub for VT_REASON_RETURN */
    uint32_t watched_count;             /* past VT_MAX_WATCHED, all memory is watched */
    uint32_t window_segments;           /* the length of a window, or 0 if it never closes */
    uint32_t long_window_segments;      /* that of the few long ones */
    uint32_t gap_instructions;          /* that of the gap between two, past the first few */
    uint8_t syscall_actions[VT_SYSCALLS];
    struct vt_range watched[VT_MAX_WATCHED];
    struct vt_probe probes[VT_MAX_PROBES];
    struct vt_plan plans[VT_MAX_PLANS];
    struct vt_point points[VT_MAX_WORDS];
    uint8_t code[VT_CODE_SIZE] __attribute__((aligned(4096)));
};

/*
 * The log holds 32-bit words. Translated code writes those below VT_MAX_WORDS; the runtime writes
 * the rest, each followed by its structure. Neither straddles a segment.
 */
enum vt_log_tag {
    VT_LOG_PAD = VT_MAX_WORDS, /* the rest of the segment is unused */
    VT_LOG_TIME,
    VT_LOG_SYSCALL,
    VT_LOG_SAMPLE,
    VT_LOG_RETURN,
    VT_LOG_WINDOW,
    VT_LOG_REQUEST, /* translated code writes this and the rest too */
    VT_LOG_BLOCK,
    VT_LOG_OPERANDS = 1 << 30, /* a bit: see vt_operands_tag() */
};

/* For a record of @words 64-bit words, by an instruction with @key. */
static inline uint32_t vt_operands_tag(uint32_t key, uint32_t words)
{
    return VT_LOG_OPERANDS | key << 8 | words;
}

static inline uint32_t vt_tag_words(uint32_t tag)
{
    return tag & 31;
}

static inline uint32_t vt_tag_key(uint32_t tag)
{
    return tag >> 8 & ((1U << VT_KEY_BITS) - 1);
}

/* The thread stops at the place of @word, and starts again in the other translation. */
struct __attribute__((packed)) vt_log_window {
    uint32_t word;
    uint32_t opens;
};

/* An allocator has been called, and is about to return. */
struct __attribute__((packed)) vt_log_request {
    uint64_t size;
    uint64_t count;
};

struct __attribute__((packed)) vt_log_block {
    uint64_t address;
    uint64_t return_address;
};

/* With a probe's word, the tag of a sample that translated code took: only its bytes follow. */
#define VT_LOG_QUICK (1U << 29)

/* The thread waited for vtrace from @start_tsc, if that is before @end_tsc. */
struct __attribute__((packed)) vt_log_time {
    uint64_t start_tsc;
    uint64_t end_tsc;
};

struct __attribute__((packed)) vt_log_syscall {
    uint64_t number;
    uint64_t arguments[2];
    uint64_t result;
    uint64_t start_tsc;
    uint64_t end_tsc;
};

/* Followed by the sample's bytes, padded to a whole word. */
struct __attribute__((packed)) vt_log_sample {
    uint32_t word;
    uint32_t weight;
    uint16_t unreadable;
    uint16_t nested; /* a bit for each watch that was already active */
    uint64_t tsc;    /* 0 for a snapshot */
};

enum vt_watch_kind {
    VT_WATCH_DURING,
    VT_WATCH_TRIGGER,
    VT_WATCHES
};

/* A watched call has ended: by returning to @address, or if that is 0, some time ago. */
struct __attribute__((packed)) vt_log_return {
    uint32_t kind;
    uint64_t address;
    uint64_t tsc;
};

/* The outermost call of a function that is in progress. */
struct vt_watch {
    uint64_t slot; /* of its return address, or 0 */
    uint64_t value;
    uint64_t start_tsc;
};

struct vt_counter {
    uint32_t countdown;
    uint32_t skipped; /* what that started from */
    uint32_t due_in; /* hits until the next uniform sample; of a quick probe, until a stamped one */
    uint32_t period; /* what that started from */
    uint64_t hits;
    uint64_t last_tsc;
};

struct vt_area {
    uint64_t log; /* where the next word goes */
    uint64_t target;
    uint64_t registers[VT_GENERAL_REGISTERS];
    uint64_t flags;
    uint64_t resume;
    uint64_t return_to;
    uint64_t resume_r11;
    uint32_t reason;
    uint32_t ring_size;
    uint64_t guard_flags; /* as lahf and seto leave them in AX */
    uint64_t
        returns_bases[VT_TRANSLATIONS]; /* each of @returns, over 8: its low 16 bits are zero */
    uint64_t addresses[2];              /* of the operands that are being logged */
    uint32_t second;                    /* the thread runs the second translation */
    uint32_t segments_left;             /* one more than until that changes, or 0 for never */
    uint32_t windows;                   /* so far */
    uint32_t gap_instructions;
    uint32_t
        gap_left; /* VT_GAP_OVER more than the instructions that shortcuts may run in this one */
    uint64_t result_slot; /* where posix_memalign() is to store its block, or 0 */
    uint64_t random;
    int64_t pid;
    uint32_t vain_spins;
    uint64_t spun_ticks; /* in all, waiting for answers awake */
    /* Timer signals that vtrace has blocked, for the runtime to unblock at that time or the next
     * system call. */
    uint64_t put_off_signals;
    uint64_t put_off_until_tsc;
    struct vt_watch watches[VT_WATCHES];
    struct vt_log_syscall syscall;
    /* While a restarted call runs with less of its timeout: the register, or 0, and its own value.
     */
    struct {
        uint32_t number;
        uint64_t value;
        uint64_t timespec[2];
    } shortened;

    /* The thread rings @bell to ask, and waits until @answered catches up with @asked. */
    uint32_t bell __attribute__((aligned(64)));
    uint32_t asked;
    uint32_t urgent; /* the log holds something that should not wait for its segment to fill */
    uint32_t thread_sleeps;
    uint32_t vtrace_sleeps __attribute__((aligned(64)));
    uint32_t progress; /* counts answers and drains */
    uint32_t answered;
    uint32_t answer;  /* offset in vt_shared.code */
    uint32_t drained; /* offset in @ring */
    uint32_t owner;   /* a robust futex: the kernel marks it when vtrace dies */

    /* The stack ends here. It is roomy, since a signal handler may run on it once vtrace is gone.
     */

    /* Translated return addresses, by the low 16 bits of their slot on the stack: a hint only. */
    struct {
        uint64_t places[65536 + 8] __attribute__((aligned(VT_AREA_STACK_TOP)));
    } returns[VT_TRANSLATIONS];
    struct vt_counter counters[VT_MAX_PROBES];
    uint8_t ring_offset[VT_SEGMENT_SLACK] __attribute__((aligned(VT_SEGMENT_SIZE)));
    uint32_t ring[VT_RING_MAX_SIZE / 4];
};

_Static_assert(offsetof(struct vt_area, registers) == VT_AREA_REGISTER(0), "offsets");
_Static_assert(offsetof(struct vt_area, flags) == VT_AREA_FLAGS, "offsets");
_Static_assert(sizeof(struct vt_area) < VT_AREA_SPAN, "offsets");
_Static_assert(offsetof(struct vt_area, reason) == VT_AREA_REASON, "offsets");

/*
 * On a busy machine the other side is not running, and spinning only keeps it waiting. So after a
 * few spins in vain each side just tries again now and then.
 */
static inline bool vt_should_spin(uint32_t vain_spins)
{
    return vain_spins < 3 || vain_spins % 32 == 0;
}

static inline uint32_t vt_sample_size(const struct vt_plan *plan)
{
    return plan ? (plan->sample_size + 3) & ~3U : sizeof(struct vt_snapshot);
}

/* The ranges whose mapping or protection a VT_SYSCALL_MEMORY call may change. Unused ones are
 * empty. */
static inline void vt_syscall_ranges(uint64_t number, const uint64_t *registers,
                                     struct vt_range ranges[2])
{
    enum {
        MMAP = 9,
        MREMAP = 25,
        MAP_IS_FIXED = 0x10,
        MREMAP_IS_FIXED = 2
    };
    uint64_t start = registers[VT_RDI], flags = registers[VT_R10];

    ranges[0] = ranges[1] = (struct vt_range){0, 0};
    if (number != MMAP || flags & MAP_IS_FIXED)
        ranges[0] = (struct vt_range){start, start + registers[VT_RSI]};
    if (number == MREMAP && flags & MREMAP_IS_FIXED)
        ranges[1] = (struct vt_range){registers[VT_R8], registers[VT_R8] + registers[VT_RDX]};
}

static inline bool vt_ranges_overlap(struct vt_range a, struct vt_range b)
{
    return a.start < b.end && b.start < a.end;
}

/* The runtime's image, as vtrace links it in. */
extern const uint8_t vt_runtime_image[], vt_runtime_image_end[];

static inline const struct vt_runtime_header *vt_runtime_header(void)
{
    return (const struct vt_runtime_header *)vt_runtime_image;
}
#endif
