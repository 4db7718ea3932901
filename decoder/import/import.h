/* One conversion in progress: what every importer writes to. Private to decoder/import. */
#pragma once

#include <stdio.h>

#include "decoder/import/open.h"
#include "lib/perf/buffer.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

struct vt_import {
    const char *path; /* for messages */
    const struct vt_import_options *options;
    struct vt_writer *writer;
    struct vt_store *store;
    struct vt_perf_converter *converter;
    struct vt_finder *finder;

    /* The importer sets these. */
    enum vt_source source;
    uint32_t pid;
    bool cut_short;
};

/* Takes over @fd, an empty file. */
void vt_import_begin(struct vt_import *import, const char *path,
                     const struct vt_import_options *options, int fd);

/* Completes the recording. Fails if @converted is false, which means that @error is set already. */
bool vt_import_end(struct vt_import *import, bool converted, GError **error);

void vt_import_notice(const struct vt_import *import, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Opens @path for reading, unless it is a device, a FIFO or the like, which opening might disturb.
 */
int vt_import_open_regular(const char *path, GError **error);

/* A description file of at most 16 MiB as text, without a byte order mark. */
char *vt_import_read_text(const char *path, GError **error);

/* Adds all of the file @fd to @buffer, as one stretch of trace with PERF_AUX_FLAG_* @flags. */
bool vt_import_trace_file(struct vt_perf_buffer *buffer, int fd, const char *path, uint64_t flags,
                          GError **error);

/* Maps the code of @file into @pid, with its lowest segment at *@base or, if NULL, as linked. */
void vt_import_map(struct vt_import *import, uint32_t pid, const struct vt_stored_file *file,
                   const uint64_t *base);

/* The importers. perf.data's first 8 bytes have been read from @file already. */
bool vt_import_perf(struct vt_import *import, FILE *file, GError **error);
bool vt_import_bundle(struct vt_import *import, const char *json_path, GError **error);
bool vt_import_snapshot(struct vt_import *import, const char *folder, GError **error);
