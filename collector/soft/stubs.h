/*
 * The code that vtrace puts between a program's instructions.
 *
 * A stub works in RCX, which it saves in the thread's area, and leaves the flags and the red zone
 * alone. Each marks its own code, so that a thread stopped anywhere can be put back.
 */
#pragma once

#include "collector/soft/probes.h"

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

/* Marks the code that comes next, in which RCX is saved. */
static inline void vt_stub_mark_saved(struct vt_cache *cache, struct vt_mark mark)
{
    mark.rcx_saved = true;
    vt_cache_mark(cache, mark);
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

/* From now on, a thread that logs the word @id goes to @place, with RCX saved. */
void vt_stub_divert(struct vt_cache *cache, uint32_t id, uint32_t place);

/* Keeps the translated return address that a call has just pushed, and takes it off the stack. Each
 * translation has a table of them. */
void vt_stub_keep_return(struct vt_cache *cache, bool second, struct vt_mark mark);

/*
 * What follows a call: it checks that the return is to @address, and pops it. Returns the place of
 * a vt_stub_full() within it.
 */
uint32_t vt_stub_check_return(struct vt_cache *cache, struct vt_group *group, uint64_t address);

/* Pops the return address into RCX and area.target. Needs a new mark after it. */
uint32_t vt_stub_pop_target(struct vt_cache *cache);

/* Jumps to area.target, whose low half is in ECX. */
void vt_stub_dispatch(struct vt_cache *cache);

/* Sets area.target and goes to the shared stub at @shared_stub. */
void vt_stub_leave(struct vt_cache *cache, uint64_t target, uint32_t shared_stub);

void vt_stub_syscall(struct vt_cache *cache, struct vt_mark mark, uint64_t next);

/* Has the runtime sample the probe with @word. Nothing may fall into it. Returns its place. */
uint32_t vt_stub_sample(struct vt_cache *cache, struct vt_mark mark, uint32_t word);

/* Returns to the address on the stack, and drops @extra bytes more. */
void vt_stub_return(struct vt_cache *cache, struct vt_probes *probes, uint16_t extra);

/* The two parts of @label's entries. The second runs on into the code that comes next. */
void vt_stub_check_entry(struct vt_cache *cache, struct vt_label *label);
void vt_stub_direct_entries(struct vt_cache *cache, struct vt_label *label);

/*
 * Writes @label's entries, which log @word and count @probes. With @guard, they first compare that
 * many bytes at the label with @bytes, and ask for a new translation if they differ.
 */
void vt_stub_entries(struct vt_cache *cache, struct vt_label *label, struct vt_word word,
                     struct vt_probes *probes, const uint8_t *bytes, size_t guard);
