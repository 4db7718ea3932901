/* What the suites of this folder share. Each works in the test's scratch folder. */
#pragma once

#include "tests/support/rows.h"

#define VT_TOOL(name) "'" VT_SOURCE_DIR "/tests/import/tools/" name "'"
#define VT_WORDS VT_PROGRAM("import/words")

/* As a suite's .init: a scratch folder, with no build-id cache or debuginfod but the test's own. */
void vt_enter_isolated(void);

/* Writes ./trace, an ETM's trace of the program `words`, and ./ran, the addresses that it ran. */
void vt_make_coresight(const char *options);

/* Writes ./packets, the Intel PT of ./program as it is single-stepped, and ./ran. */
void vt_make_packets(void);

/* The same, and then ./trace as another tool would save those packets. */
void vt_make_intel_pt(const char *options);

/* The number of lines in ./ran. */
int64_t vt_count_ran(void);

/* The one row of `vtrace report summary ARGUMENTS`. */
json_object *vt_summary(const char *arguments);

/* Fails unless `vtrace script insns ARGUMENTS` lists just the addresses in ./ran, with no gap. */
void vt_assert_lists_ran(const char *arguments);

/* Fails unless the report of @arguments is marked inexact, and has a gap with @cause in its own. */
void vt_assert_gap(const char *arguments, const char *cause);

/* Fails unless `vtrace ARGUMENTS` exits with @status and says @message. */
void vt_assert_refuses(const char *arguments, int status, const char *message);
