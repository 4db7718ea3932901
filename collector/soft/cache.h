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
    VT_WORD_PROBE = 0x0f,   /* names a probe's place, in a sample */
};

struct vt_word {
    uint64_t address;     /* the next instruction */
    uint64_t end_address; /* at the path's end: a call's return address, a jump's target, or the own
                             address of a return or a cycle's end */
    struct vt_remaining remaining;
    int16_t lengthens; /* how many more instructions remain now than did before */
    uint8_t source_branches;
    uint8_t kind; /* enum vt_word_kind */
    union {
        uint64_t replaced_ns; /* when the code that it arrives in took the place of other code */
        struct vt_soft_site *site;
    };
};

/* Where, in the original program, a thread at some place in the cache is. */
enum vt_where {
    VT_WHERE_COPY,      /* in copied instructions, the first of which is at @address */
    VT_WHERE_AT,        /* just before the instruction at @address */
    VT_WHERE_AT_WORD,   /* just after the last word */
    VT_WHERE_AT_RETURN, /* just before the return that ends the last word's path */
    VT_WHERE_TO,        /* the last word's path has ended, and leads to @address */
    VT_WHERE_TO_TARGET, /* the same, to area.target */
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
    uint64_t commit : 8;      /* this far on, if not 0, the stub has logged its word */
};

/* Translations that are dropped together. */
struct vt_group {
    struct vt_range range;
    uint8_t *bytes; /* of changeable code, as it was translated; NULL for stable code */
    bool dead;
    GPtrArray *labels;
    GArray *return_checks;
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
    uint32_t word_count;
    bool swapped; /* what the next mark is to say */
    struct vt_mark *marks;
    uint32_t mark_count;
    uint64_t owes_from; /* if not 0, marks from this address on owe a record */
    bool second;        /* which translation is being made, and whose labels are found */
    enum vt_second second_kind;
    GHashTable *labels;
    GPtrArray *label_blocks;
    GArray *links;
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

/* Marks the code that comes next. */
static inline void vt_cache_mark(struct vt_cache *cache, struct vt_mark mark)
{
    mark.offset = cache->code.at;
    mark.swapped = cache->swapped;
    mark.owes = cache->owes_from && mark.address >= cache->owes_from;
    cache->marks[cache->mark_count++] = mark;
}

const struct vt_mark *vt_cache_find_mark(const struct vt_cache *cache, uint32_t offset);

/* The caller goes on to set vt_shared.points[word].resume. */
uint32_t vt_cache_add_word(struct vt_cache *cache, struct vt_word word);

struct vt_group *vt_cache_add_group(struct vt_cache *cache, struct vt_range range,
                                    const uint8_t *bytes);

/* After this no thread can enter @group, though one that is inside may go on for a while. */
void vt_cache_drop_group(struct vt_cache *cache, struct vt_group *group);

struct vt_label *vt_cache_find_label(const struct vt_cache *cache, uint64_t address);
struct vt_label *vt_cache_label(struct vt_cache *cache, uint64_t address);

/* Keeps the aligned jump or call at @displacement, in @from, aimed at @label. */
void vt_cache_link(struct vt_cache *cache, struct vt_group *from, uint32_t displacement, bool call,
                   struct vt_label *label);

/* Aims the links to @label at its new entries. */
void vt_cache_relink(struct vt_cache *cache, struct vt_label *label);

/* Lets indirect branches find @label, which has entries. */
void vt_cache_list(struct vt_cache *cache, struct vt_label *label);

/* Has the runtime hand over each system call that changes the mapping of @range. */
void vt_cache_watch(struct vt_cache *cache, struct vt_range range);

/* While @all, it hands over those for any range. */
void vt_cache_watch_all(struct vt_cache *cache, bool all);
