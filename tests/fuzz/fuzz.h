/*
 * libFuzzer targets, all in one program: `fuzz --target=NAME [LIBFUZZER'S OPTIONS]`.
 *
 * It runs in the folder that seeds.py fills, and writes only under TMPDIR. To add a target, define
 * `vt_NAME_target`, add NAME to meson.build, and give it seeds.
 */
#pragma once

#include <glib.h>

#include "lib/base/cursor.h"

struct vt_fuzz_target {
    void (*run)(struct vt_cursor input);
    void (*start)(void); /* may be NULL */
};

/*
 * Takes the next part of @input, or returns false at its end. A separator parts them, where sizes
 * would be broken by each mutation that inserts or deletes.
 */
bool vt_fuzz_part(struct vt_cursor *input, struct vt_cursor *part);

/* Replaces the file at @path. */
void vt_fuzz_write(const char *path, struct vt_cursor bytes);

/* A path in this process's own scratch folder. Free it with g_free(). */
char *vt_fuzz_path(const char *name);

/* Runs `vtrace @command -i @path`, where @command is words with spaces between them. */
void vt_fuzz_command(const char *command, const char *path);

/* Starts @file as a recording, or adds a chunk to it with the right sizes and checksums. */
struct vt_chunk_header;
void vt_fuzz_begin_recording(GByteArray *file);
void vt_fuzz_put_chunk(GByteArray *file, struct vt_chunk_header header, struct vt_cursor body);

/* Says what is wrong, and aborts so that libFuzzer keeps the input. */
G_GNUC_NORETURN void vt_fuzz_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
