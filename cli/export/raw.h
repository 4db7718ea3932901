/* What the exports of raw Intel PT share. They decode nothing. */
#pragma once

#include "cli/export/export.h"
#include "decoder/views/parts.h"

/* The parts of the one input's trace, or NULL if the options or the trace do not allow it. */
GPtrArray *vt_raw_parts(const struct vt_reading *reading, GError **error);

/* Loads @piece into @bytes. A damaged one is left out, with a warning, and then @bytes is empty. */
void vt_raw_load(const struct vt_reading *reading, const struct vt_piece *piece, GByteArray *bytes);

/* Writes the code of mappings to files in a folder, each once. */
struct vt_code_files {
    const char *folder;
    GHashTable *names; /* by file and range */
};

void vt_code_files_clear(struct vt_code_files *files);

/* The name, within the folder, of a file that holds just the code of @mapping. */
const char *vt_code_files_add(struct vt_code_files *files, const struct vt_mapping *mapping,
                              GError **error);
