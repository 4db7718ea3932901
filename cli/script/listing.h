/*
 * The ordered listings. One may have billions of lines, so lines are put together in a buffer from
 * text that is worked out once for each block, with no printf.
 */
#pragma once

#include <string.h>

#include "cli/reading/assembly.h"
#include "decoder/jvm/tracker.h"
#include "decoder/views/calls.h"

/* How lines start, which changes once a microsecond but for three digits. */
struct vt_line_start {
    const struct vt_strand *strand;
    enum vt_quality quality;
    uint64_t time_us;
    int size;
    int nanoseconds; /* where those digits are */
    char text[48];
};

#define VT_RECENT_BLOCKS 4096

struct vt_listing {
    struct vt_profile profile;
    struct vt_reading *reading;
    struct vt_flow *flow;
    struct vt_samples *samples;
    struct vt_disassembler *disassembler;
    FILE *file;
    GString *text;     /* what has not been written yet */
    size_t lines_left; /* under --top */
    bool timed;
    struct vt_line_start start;
    GHashTable *known; /* each kind of listing's text, by block or routine; freed with g_free() */
    const struct block_text *recent[VT_RECENT_BLOCKS]; /* a cache in front of that */
    GArray *values;                                    /* struct vt_named_value, not yet shown */
    struct vt_tracker *tracker;                        /* bytecodes only */
    /* Calls only: the thread whose line is still open, since values and its end may yet come. */
    const struct vt_strand *open;
    uint32_t open_depth;
    bool open_has_values;
};

/* Each sets the callbacks of @listing->profile. */
void vt_list_insns(struct vt_listing *listing);
void vt_list_branches(struct vt_listing *listing);
void vt_list_calls(struct vt_listing *listing);
void vt_list_bytecodes(struct vt_listing *listing);

/* The time in seconds, if there is one, and the thread. */
void vt_listing_start_line(struct vt_listing *listing, const struct vt_strand *strand);
void vt_listing_end_line(struct vt_listing *listing);

void vt_listing_add_hex(struct vt_listing *listing, uint64_t number);
void vt_listing_add_decimal(struct vt_listing *listing, uint64_t number);

/* Makes @text printable. */
void vt_listing_add_raw(struct vt_listing *listing, const char *text);

/* Takes the samples at @event into @listing->values. */
void vt_listing_take_values(struct vt_listing *listing, const struct vt_strand *strand,
                            const struct vt_flow_event *event);

/* Shows them as "len = 5, flags = 0", and forgets them. */
void vt_listing_add_values(struct vt_listing *listing);

/* A profile's cut(), which shows a gap as a line. */
void vt_listing_cut(struct vt_profile *profile, struct vt_strand *strand, const struct vt_gap *gap);

/* Makes the text @size bytes longer, and returns those. */
static inline char *vt_listing_extend(struct vt_listing *listing, size_t size)
{
    GString *buffer = listing->text;

    if (buffer->len + size < buffer->allocated_len)
        buffer->len += size;
    else
        g_string_set_size(buffer, buffer->len + size);
    return buffer->str + buffer->len - size;
}

static inline void vt_listing_add(struct vt_listing *listing, const char *text, size_t size)
{
    memcpy(vt_listing_extend(listing, size), text, size);
}

static inline void vt_listing_add_text(struct vt_listing *listing, const char *text)
{
    vt_listing_add(listing, text, strlen(text));
}
