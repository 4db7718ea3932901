/* Formats for other tools. Each decodes what it needs, and writes it. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "cli/reading/reading.h"

struct vt_export {
    struct vt_reading *reading;
    const char *path;
    FILE *file; /* open on @path, unless the format is a folder */
};

typedef bool vt_export_fn(const struct vt_export *export, GError **error);

vt_export_fn vt_export_autofdo, vt_export_bolt, vt_export_callgrind, vt_export_folded,
    vt_export_lcov, vt_export_perf, vt_export_perfetto, vt_export_pprof, vt_export_pt;

/* Writes @text, made printable, with each character of @reserved replaced by an underscore. */
void vt_export_put(FILE *file, const char *text, const char *reserved);

/*
 * For a format that describes one binary: counts the code, and returns the selected functions of
 * the module that --module names or, without it, of the program that ran the most instructions.
 */
GPtrArray *vt_export_program(struct vt_reading *reading, GError **error);

/* Appends @message to @bytes. Protobuf merges messages that follow one another. */
void vt_export_pack(GByteArray *bytes, const void *message);
