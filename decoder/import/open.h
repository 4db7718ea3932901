/*
 * Opens whatever `-i` names as a vtrace recording.
 *
 * Another tool's recording is converted as it is read, so the decoder has one kind of input. Such a
 * recording is untrusted, and so are the paths within it.
 */
#pragma once

#include "lib/perf/format.h"
#include "lib/recording/reader.h"

struct vt_import_options {
    const char *symfs; /* the folder that stands for the traced machine's root, or NULL */
    /* Told of each file that is passed over, and why. May be NULL. */
    void (*notice)(const char *text, void *data);
    void *notice_data;
};

/*
 * @path is a vtrace recording, a perf.data ("-" for one on standard input), an LLDB trace bundle or
 * an Arm snapshot folder.
 */
struct vt_reader *vt_import_open(const char *path, const struct vt_import_options *options,
                                 GError **error);

/* Converts another tool's recording into the empty file @fd, which it takes over. */
bool vt_import_convert(const char *path, const struct vt_import_options *options, int fd,
                       GError **error);

struct vt_raw_image {
    const char *path;
    bool is_elf;
    bool has_address;
    uint64_t address; /* of an ELF file's lowest segment, or of the first byte of plain code */
};

/* One thread's Intel PT packets, with nothing around them. */
struct vt_raw_trace {
    const char *path;
    struct vt_pt_config config;
    uint64_t tsc_mhz; /* 0 if not known, which leaves the trace untimed */
    const struct vt_raw_image *images;
    size_t image_count;
};

/* The same for such a trace. */
bool vt_import_raw(const struct vt_raw_trace *trace, int fd, GError **error);

/* A whole number up to @max, in decimal or after 0x, as descriptions of traces write them. */
bool vt_import_number(const char *text, uint64_t max, uint64_t *value);
