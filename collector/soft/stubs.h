/*
 * The code that vtrace puts between a program's instructions.
 *
 * A stub works in RCX, which it saves in the thread's area, and leaves the flags and the red zone
 * alone. Each marks its own code, so that a thread stopped anywhere can be put back.
 */
#pragma once

#include "collector/soft/cache.h"
#include "collector/soft/sites.h"

/* A mark for just before the instruction at @address. */
static inline struct vt_mark vt_mark_at(uint64_t address, struct vt_remaining remaining)
{
    return (struct vt_mark){.where = VT_WHERE_AT,
                            .address = address,
                            .instructions = remaining.instructions,
                            .branches = remaining.branches};
}

/* One for on the way to @address. */
static inline struct vt_mark vt_mark_to(uint64_t address)
{
    return (struct vt_mark){.where = VT_WHERE_TO, .address = address};
}

/* Writes the stubs that all code shares. */
void vt_stub_shared(struct vt_cache *cache);

/* And those that all code of the current translation shares. */
void vt_stub_lookup(struct vt_cache *cache);

/* Writes the stubs that ask for @label to be translated. */
void vt_stub_ask(struct vt_cache *cache, struct vt_label *label);

/* Saves RCX. The thread is at @mark until something else is marked. */
void vt_stub_begin(struct vt_cache *cache, struct vt_mark mark);
void vt_stub_end(struct vt_cache *cache);

/*
 * Give R11 to the program and take it back, having saved it if the program @changed it. Each goes
 * under a mark, and needs a new one after it.
 */
void vt_stub_swap_in(struct vt_cache *cache);
void vt_stub_swap_out(struct vt_cache *cache, bool changed);

/* Logs @word without looking whether the segment is full, and returns its id. */
uint32_t vt_stub_append(struct vt_cache *cache, struct vt_word word);

/* Logs @word, and returns a short branch that must lead to a vt_stub_full(). Silent code has
 * neither. */
uint32_t vt_stub_log(struct vt_cache *cache, struct vt_word word);

/* Under @mark, which is at an instruction, enters the runtime for @reason, and comes back. */
struct vt_point *vt_stub_visit(struct vt_cache *cache, struct vt_mark mark, uint32_t reason);

/* The same, to start a new segment, if this one is full. */
void vt_stub_check_room(struct vt_cache *cache, struct vt_mark mark);

/* A way out for vt_stub_log(), in a place that nothing falls into. Returns that place. */
uint32_t vt_stub_full(struct vt_cache *cache);

/* Keeps the translated return address that a call has just pushed, and takes it off the stack. */
void vt_stub_keep_return(struct vt_cache *cache, struct vt_mark mark);

/*
 * What follows a call: it checks that the return is to @address, and pops it. Returns the place of
 * a vt_stub_full() within it.
 */
uint32_t vt_stub_check_return(struct vt_cache *cache, struct vt_group *group, uint64_t address);

/* Jumps to area.target, whose low half is in ECX. */
void vt_stub_dispatch(struct vt_cache *cache);

/* Sets area.target and goes to the shared stub at @shared_stub. */
void vt_stub_leave(struct vt_cache *cache, uint64_t target, uint32_t shared_stub);

void vt_stub_syscall(struct vt_cache *cache, struct vt_mark mark, uint64_t next);

/* The probes at one place. Each has two halves, which must lie within a short branch of each other.
 */
struct vt_probe_stubs {
    struct vt_mark mark;
    bool wakes; /* silent code has no probes, and hands over at a marker */
    unsigned count;
    struct {
        uint32_t word;
        uint32_t branch; /* in the half that counts */
        uint32_t due;    /* the half that enters the runtime */
    } probes[VT_SITES_PER_PLACE];
};

/* Adds @site, whose image has load bias @bias, unless the cache has no room for it. */
void vt_stub_add_probe(struct vt_cache *cache, struct vt_probe_stubs *stubs,
                       struct vt_soft_site *site, uint64_t bias);
void vt_stub_count_probes(struct vt_cache *cache, struct vt_probe_stubs *stubs);
/* Nothing may fall into these. The first has the runtime sample @word, and returns its own place.
 */
uint32_t vt_stub_sample(struct vt_cache *cache, struct vt_mark mark, uint32_t word);
void vt_stub_due_probes(struct vt_cache *cache, struct vt_probe_stubs *stubs);

/* Returns to the address on the stack, and drops @extra bytes more. */
void vt_stub_return(struct vt_cache *cache, struct vt_probe_stubs *probes, uint16_t extra);

/*
 * Writes @label's entries, which log @word and count @probes. With @guard, they first compare that
 * many bytes at the label with @bytes, and ask for a new translation if they differ.
 */
void vt_stub_entries(struct vt_cache *cache, struct vt_label *label, struct vt_word word,
                     struct vt_probe_stubs *probes, const uint8_t *bytes, size_t guard);
