/*
 * Compiles a metric program to sites, the same as `--value` makes, each with its uses.
 *
 * A site's fields have the text of a value as their scope. Any thread may ask for sites.
 */
#pragma once

#include "lib/metrics/program.h"
#include "lib/probe/site.h"

#define VT_MAX_METRIC_SITES 4000

/* No fixed part. Tail: a metric file's name, a NUL and its text. They make one program, in order.
 */
#define VT_RECORD_METRIC_FILE 0x242

/* What measuring has cost the target so far. */
#define VT_RECORD_METRIC_COST 0x244

struct vt_metric_cost_record {
    uint64_t time_ns;
    uint64_t cost_ns;
};

/* The scopes of the fields that the evaluator needs for itself. */
#define VT_SCOPE_STACK "%sp"
#define VT_SCOPE_CPU "%cpu"
#define VT_SCOPE_JUMP_BUFFER "%jmp_buf"

/* The flags of a struct vt_site_use. These numbers are part of the file format. */
enum vt_use_flag {
    VT_USE_ENTRY = 1,   /* run the block's code for an entry or a line */
    VT_USE_PUSH = 2,    /* and begin a call */
    VT_USE_TAILS = 4,   /* which may go on in another function */
    VT_USE_POP = 8,     /* end the calls that began at this stack pointer, with the return's code */
    VT_USE_RETURN = 16, /* run that code for a call whose entry is not probed */
    /* These belong to no block. */
    VT_USE_SETJMP = 32,
    VT_USE_LONGJMP = 64,
    VT_USE_CATCH = 128,
};

struct vt_places;

/*
 * Takes over @program. For @replay, which follows a decoded trace, every function has only a site
 * at its entry, and no site has a plan.
 */
struct vt_places *vt_places_new(struct vt_metric_program *program, bool replay);
struct vt_places *vt_places_load(const GPtrArray *names, bool replay, GError **error);
void vt_places_free(struct vt_places *places);
VT_DEFINE_AUTO(vt_places, vt_places_free)

const struct vt_metric_program *vt_places_program(const struct vt_places *places);

/*
 * Checks the program against the struct vt_image in @images, the executable's first. Call it once,
 * before the rest. A name with a module of its own may be left for a module that is loaded later.
 */
bool vt_places_bind(struct vt_places *places, const GPtrArray *images, GError **error);

/* Adds the struct vt_site of @image to @sites. */
void vt_places_add_sites(struct vt_places *places, struct vt_image *image, GPtrArray *sites);

/* Messages on names that have matched nothing so far, and on problems since the binding. */
GPtrArray *vt_places_warnings(struct vt_places *places);
