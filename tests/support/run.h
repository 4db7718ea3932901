/*
 * Running vtrace and other programs from a test, as a user would.
 *
 * Each test is a process of its own, so nothing here needs freeing.
 */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>

#define VT_VTRACE VT_BUILD_DIR "/cli/vtrace"

/* A program that meson built under tests/. */
#define VT_PROGRAM(path) VT_BUILD_DIR "/tests/" path

struct vt_run {
    int status; /* as a shell gives it: 128 + N for signal N */
    char *out;
    char *err;
};

/* As a suite's .init and .fini: works in a new empty folder, with vtrace first on PATH. */
void vt_enter_scratch(void);
void vt_leave_scratch(void);

/* Runs a bash command, with pipefail and no input. */
struct vt_run vt_run(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The same, but fails the test unless the status is 0. */
struct vt_run vt_run_ok(const char *format, ...) G_GNUC_PRINTF(1, 2);

#define vt_assert_contains(text, part)                                                             \
    cr_assert(strstr(text, part), "expected \"%s\" in:\n%s", part, text)
