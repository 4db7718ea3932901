/*
 * Standard output and messages. Colour and a pager appear only on a terminal.
 *
 * Whatever is printed through here is made printable first, except for the newlines that end it,
 * so that text from a target can neither move the cursor nor forge a line.
 */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"

enum vt_style {
    VT_STYLE_PLAIN,
    VT_STYLE_BOLD,
    VT_STYLE_DIM,
    VT_STYLE_VALUE, /* a sampled value, a condition */
    VT_STYLE_GOOD,
    VT_STYLE_WARNING,
    VT_STYLE_BAD,
};

struct vt_out {
    FILE *file;
    bool colour;
    unsigned width; /* of the terminal, or 0 */
    GPid pager;
};

/* A reader that goes away, as `head` does, then ends the process quietly. */
struct vt_out vt_out_open(bool paged);

/* Waits for the pager. Fails if anything could not be written. */
bool vt_out_close(struct vt_out *out, GError **error);

/* Returns the number of columns that the text takes. */
unsigned vt_print(struct vt_out *out, enum vt_style style, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The columns that the printable @text takes on a terminal. */
unsigned vt_text_width(const char *text);

/* Writes "vtrace: ", the message and a newline to standard error. The message may have lines. */
void vt_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
