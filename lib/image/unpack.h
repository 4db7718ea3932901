/*
 * An ELF file in memory that holds an image's DWARF, decompressed, for libdw.
 *
 * libdw would do this itself, with zlib and for every section, which for the C library takes as
 * long as tracing a small program does. It cannot read sections that are compressed with zstd.
 */
#pragma once

#include "lib/image/image.h"

struct vt_unpacked {
    uint8_t *data; /* NULL if no section is compressed */
    size_t size;
};

/* Whether vtrace ever has libdw read the section called @name. */
bool vt_dwarf_reads_section(const char *name);

struct vt_unpacked vt_image_unpack_dwarf(struct vt_image *image);
void vt_unpacked_clear(struct vt_unpacked *unpacked);
