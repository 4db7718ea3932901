/* What the tests of the reading commands share. */
#pragma once

#include "tests/support/rows.h"

#define VT_CLI_SOURCE(name) VT_SOURCE_DIR "/tests/cli/programs/" name
#define VT_SHOP VT_PROGRAM("cli/shop")

/* A real program of 500 lines, from zlib's examples. */
#define VT_ENOUGH_SOURCE "/usr/share/doc/zlib1g-dev/examples/enough.c"
#define VT_ENOUGH_ARGUMENTS "60 6 12"

/* Runs `vtrace record --source soft ARGUMENTS`. */
void vt_record_soft(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The number of the line of @path that holds the comment @comment. */
int64_t vt_line_of(const char *path, const char *comment);

/* The first row of @report whose "line" is that of @comment in shop.c. */
json_object *vt_shop_row(json_object *report, const char *comment);

/* Copies that source to ./enough.c, or skips the test if this system leaves out /usr/share/doc. */
void vt_copy_enough(void);

/* The number that a command prints. */
int64_t vt_number(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The sum of a field over the rows of @report. */
int64_t vt_sum(json_object *report, const char *field);
