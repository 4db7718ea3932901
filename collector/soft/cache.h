/*
 * One address space's translated code, and the tables that say what it means.
 *
 * From any instruction, the default path falls through conditional branches and follows forward
 * jumps, up to its end: a call, a return, a system call or a jump of any other kind. Translated
 * code logs a word only where it leaves a default path or starts one. Each place knows how many
 * branches and instructions remain on its path, so two words give all that ran between them.
 *
 * Code and words are never reused or changed, except for links: a thread may be anywhere in them.
 * The space's lock guards everything but reading the words below @word_count.
 */
#pragma once

#include <glib.h>
#include <wire.h>

#include "collector/soft/asm.h"

enum vt_path_end {
    VT_END_JUMP, /* needs no packet */
    VT_END_CALL,
    VT_END_RETURN,
    VT_END_INDIRECT_JUMP,
    VT_END_INDIRECT_CALL,
    VT_END_CYCLE, /* a jump or call that may repeat with no packet in between */
    VT_END_SYSCALL,
    VT_END_DISABLED, /* the thread is not being traced, or is in code that a filter leaves out */
};

/* What remains of a default path, with the instruction at its end. */
struct vt_remaining {
    uint16_t instructions;
    uint8_t branches;
    uint8_t end; /* enum vt_path_end */
};

/* The walk takes the top bit as a branch's outcome, and the rest as a mask for the path's end. */
enum vt_word_kind {
    VT_WORD_TAKEN = 0x80,   /* a branch left the path, with @source_branches still remaining */
    VT_WORD_ARRIVED = 0x07, /* the path ended, and led here */
    VT_WORD_PASSED = 0x00, /* the thread has come this far along the path, with as many remaining */
    VT_WORD_PROBE = 0x0f,  /* names a probe's place, in a sample */
};

/*
 * The most that one chain holds: of branches and returns, of those that come before any other
 * indirect branch, and of calls and returns that lack their other half.
 */
#define VT_SHORTCUT_DECISIONS 56
#define VT_SHORTCUT_FIRST_DECISIONS 28
#define VT_SHORTCUT_FRAMES 11

struct vt_word {
    uint64_t address; /* the next instruction */
    /* At the path's end: a call's return address, a jump's target, or the own address of a return
     * or a cycle's end. */
    uint64_t end_address : 48;
    /* A shortcut's word stands for the one this far back too, and so on. */
    uint64_t chained_to : 16;
    struct vt_remaining remaining;
    int16_t lengthens; /* how many more instructions remain now than did before */
    uint8_t source_branches;
    uint8_t kind; /* enum vt_word_kind */
    union {
        uint64_t replaced_ns; /* when the code that it arrives in took the place of other code */
        struct vt_soft_site *site;
    };
};

static inline bool vt_word_is_excluded(const struct vt_word *word)
{
    return word->remaining.end == VT_END_DISABLED;
}

/* The word before @word in its chain, or NULL. @lengthens counts from the start of the chain. */
static inline const struct vt_word *vt_word_before(const struct vt_word *word)
{
    return word->chained_to ? word - word->chained_to : NULL;
}

static inline const struct vt_word *vt_word_first(const struct vt_word *word)
{
    while (word->chained_to)
        word = vt_word_before(word);
    return word;
}

/* For leaving a path at @address, where @remaining of it was still to run. */
static inline struct vt_word vt_word_stopping(uint64_t address, struct vt_remaining remaining)
{
    return (struct vt_word){address, .lengthens = (int16_t)-remaining.instructions,
                            .source_branches = remaining.branches, .kind = VT_WORD_PASSED};
}

/* A word as a place where a shortcut could start. */
struct vt_spot {
    uint32_t check; /* the displacement of its check for a full segment; 0 if none can */
    uint16_t heat;
    bool entry; /* it is logged by a label's entries */
};

/* Where, in the original program, a thread at some place in the cache is. */
enum vt_where {
    VT_WHERE_COPY,      /* in copied instructions, the first of which is at @address */
    VT_WHERE_AT,        /* just before the instruction at @address */
    VT_WHERE_AT_WORD,   /* just after the last word */
    VT_WHERE_AT_RETURN, /* just before the return that ends the last word's path */
    VT_WHERE_TO,        /* the last word's path has ended, and leads to @address */
    VT_WHERE_TO_TARGET, /* the same, to area.target */
    VT_WHERE_STEP,      /* nowhere: @address is the word for the marks that follow, @on_step */
};

/* Holds from @offset up to the next mark, and says how to undo what a stub has done so far. */
struct vt_mark {
    uint64_t address : 47;
    uint64_t instructions : 16;
    uint64_t flags_saved : 1; /* in area.guard_flags */
    uint64_t offset : 32;
    uint64_t where : 3;
    uint64_t branches : 4;
    uint64_t rcx_saved : 1;
    uint64_t scratch : 5;     /* 1 + the encoding of one more register that is in the area */
    uint64_t saves_first : 1; /* the first instruction is what puts the register there */
    uint64_t swapped : 1;     /* R11 is the program's, and the log's pointer is in the area */
    uint64_t pushed : 1;      /* the stack holds an extra word */
    uint64_t looped : 1;      /* `loop` has counted RCX down */
    uint64_t peeks : 1;       /* a fault here comes from logging operands */
    uint64_t owes : 1;        /* an instruction has run whose record is not in the log yet */
    uint64_t on_step : 1;     /* in a shortcut, whose words so far are not in the log */
    uint64_t commit : 8;      /* this far on, if not 0, the stub has logged its word */
};

/* Translations that are dropped together. */
struct vt_group {
    struct vt_range range;
    uint8_t *bytes; /* of changeable code, as it was translated; NULL for stable code */
    bool dead;
    bool in_shortcuts; /* they all go when it does */
    GPtrArray *labels;
    GArray *return_checks;
};

/* The translation of an instruction that a branch may jump to. */
struct vt_body {
    uint64_t address;
    uint64_t end_address;
    struct vt_remaining remaining;
    uint32_t place;
};

/* An address that something branches to. Places in the cache are 0 where there is none. */
struct vt_label {
    uint64_t address;
    struct vt_group *group;
    uint64_t end_address;
    struct vt_remaining remaining;
    uint32_t body;
    /* These log the arrival. The first checks area.target, and the second takes a call. */
    uint32_t check_entry, call_entry, jump_entry;
    uint32_t check_passed, check_failed; /* the displacements after that check */
    uint32_t next_listed;                /* what the lookup table held before this entry */
    bool listed;
    bool second;
    uint32_t call_stub, jump_stub; /* these ask for a translation */
    uint32_t first_link;
    uint32_t first_unclaimed, unclaimed; /* the other bodies of the function that starts here */
    struct vt_label *shortcut;           /* has the entries of the one that starts here */
};

enum vt_link_kind {
    VT_LINK_JUMP,
    VT_LINK_CALL,
    VT_LINK_LONG_WAY, /* a jump that takes no shortcut */
};

/* A jump that waits for the code of a quick probe. */
struct vt_quick_jump {
    uint32_t word;
    uint32_t displacement;
};

/* What the second translation is. */
enum vt_second {
    VT_SECOND_NONE,
    VT_SECOND_DETAILED, /* for `--memory`, under which both log allocations */
    VT_SECOND_SILENT,
};

struct vt_cache {
    struct vt_shared *shared;
    struct vt_range own; /* where the target has vtrace's memory */
    struct vt_asm code;
    struct vt_word *words;
    struct vt_spot *spots;
    const struct vt_effect **effects; /* of the words that shortcuts log */
    GPtrArray *effect_blocks;
    size_t effects_used; /* of the last block */
    uint32_t word_count;
    uint64_t replaced_ns;  /* the latest of any word's */
    bool swapped, on_step; /* what the next mark is to say */
    struct vt_mark *marks;
    uint32_t mark_count;
    uint64_t owes_from; /* if not 0, marks from this address on owe a record */
    bool second;        /* which translation is being made, and whose labels are found */
    enum vt_second second_kind;
    struct vt_schedule *schedule; /* of the windows, or NULL */
    GHashTable *labels;
    GPtrArray *label_blocks;
    uint32_t label_count;
    struct vt_group *shortcuts; /* its labels are those that have one */
    GArray *links;
    GArray *unclaimed; /* bodies with no label yet: most functions are only entered at the start */
    GPtrArray *groups;
    GHashTable *probes; /* from struct vt_soft_site to 1 + its index in vt_shared.probes */
    uint32_t probe_count;
    GHashTable *plans; /* from the bytes of each in vt_shared.plans to 1 + its index */
    bool lacks_probes; /* one that was asked for found no room */
    GArray *quick_jumps;
    uint32_t listed[VT_TRANSLATIONS][VT_LOOKUP_SLOTS];

    /* Shared stubs. Each expects RCX to be saved. */
    uint32_t full, link_miss, lookup_miss, native;
    uint32_t lookup[VT_TRANSLATIONS], slow_return[VT_TRANSLATIONS];
};

struct vt_cache *vt_cache_new(struct vt_shared *shared);
void vt_cache_free(struct vt_cache *cache);

/* Prepares for a second translation. */
void vt_cache_allow(struct vt_cache *cache, enum vt_second kind);

/* Whether the translation that is being made is a second one of @kind. */
static inline bool vt_cache_makes(const struct vt_cache *cache, enum vt_second kind)
{
    return cache->second && cache->second_kind == kind;
}

/* Whether the largest translation would still fit. */
bool vt_cache_has_room(const struct vt_cache *cache);

/* Whether shortcuts, which the program can do without, may take more. */
bool vt_cache_has_room_to_spare(const struct vt_cache *cache);

/* Marks the code that comes next. */
static inline void vt_cache_mark(struct vt_cache *cache, struct vt_mark mark)
{
    mark.offset = cache->code.at;
    mark.swapped = cache->swapped;
    mark.on_step = cache->on_step;
    mark.owes = cache->owes_from && mark.address >= cache->owes_from;
    cache->marks[cache->mark_count++] = mark;
}

/* The marks that follow are on the path of @word, which has not been logged. */
static inline void vt_cache_mark_step(struct vt_cache *cache, uint32_t word)
{
    vt_cache_mark(cache, (struct vt_mark){.address = word, .where = VT_WHERE_STEP});
    cache->on_step = true;
}

/* NULL if @id, from the log, is not that of a word. It needs no lock. */
static inline const struct vt_word *vt_cache_find_word(const struct vt_cache *cache, uint32_t id)
{
    return id < __atomic_load_n(&cache->word_count, __ATOMIC_ACQUIRE) ? &cache->words[id] : NULL;
}

const struct vt_mark *vt_cache_find_mark(const struct vt_cache *cache, uint32_t offset);

/* The caller goes on to set vt_shared.points[word].resume. */
uint32_t vt_cache_add_word(struct vt_cache *cache, struct vt_word word);

/* Where the next effect goes, with room for @size bytes. */
struct vt_effect *vt_cache_effect_room(struct vt_cache *cache, size_t size);

struct vt_group *vt_cache_add_group(struct vt_cache *cache, struct vt_range range,
                                    const uint8_t *bytes);

/* After this no thread can enter @group, though one that is inside may go on for a while. */
void vt_cache_drop_group(struct vt_cache *cache, struct vt_group *group);

struct vt_label *vt_cache_find_label(const struct vt_cache *cache, uint64_t address);
struct vt_label *vt_cache_label(struct vt_cache *cache, uint64_t address);

/* Gives @label a shortcut, whose entries the caller writes, and then relinks the label. */
struct vt_label *vt_cache_add_shortcut(struct vt_cache *cache, struct vt_label *label);

/* Keeps the aligned jump or call at @displacement, in @from, aimed at @label. */
void vt_cache_link(struct vt_cache *cache, struct vt_group *from, uint32_t displacement,
                   enum vt_link_kind kind, struct vt_label *label);

/* Aims the links to @label at its new entries. */
void vt_cache_relink(struct vt_cache *cache, struct vt_label *label);

/* Lets indirect branches find @label, which has entries or a shortcut. */
void vt_cache_list(struct vt_cache *cache, struct vt_label *label);

/* Has the runtime hand over each system call that changes the mapping of @range. */
void vt_cache_watch(struct vt_cache *cache, struct vt_range range);

/* While @all, it hands over those for any range. */
void vt_cache_watch_all(struct vt_cache *cache, bool all);
