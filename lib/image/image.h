/*
 * One file of code, with its symbols and debug information. Code is addressed by file offset.
 *
 * The file is untrusted. Everything is read on first use, and any thread may call anything; a
 * thread that is reading DWARF does not hold up those that look up code or functions. What an
 * image returns lives as long as the image. Its text is raw: see vt_text_printable().
 */
#pragma once

#include <stdint.h>

#include "lib/base/auto.h"
#include "lib/base/error.h"
#include "lib/recording/format.h"

struct vt_image;

struct vt_function {
    uint32_t index; /* dense within its image, and in order of entry */
    bool stub;      /* in the PLT */
    bool named;     /* by a symbol, rather than by its address */
    bool local;     /* no other file can link to it */
    bool resolver;  /* an IFUNC's, which only returns the address of the real function */
    uint64_t entry;
};

/* A stretch of code that belongs to one function, as its body or a `.cold` part, or to none. */
struct vt_function_part {
    uint64_t start;
    uint64_t end;
    const struct vt_function *function; /* NULL between functions */
};

/* Opens the regular file at @path. One that is not 64-bit ELF is plain machine code. */
struct vt_image *vt_image_open(const char *path, GError **error);

/* The same, but first asks the servers in DEBUGINFOD_URLS for DWARF that this machine lacks. */
struct vt_image *vt_image_open_fetching(const char *path, GError **error);

void vt_image_free(struct vt_image *image);
VT_DEFINE_AUTO(vt_image, vt_image_free)

/* The path as the target saw it, and its last component. */
const char *vt_image_path(const struct vt_image *image);
const char *vt_image_name(const struct vt_image *image);

/* A descriptor of the file, which stays the image's; or -1 if its bytes are not from one. */
int vt_image_fd(const struct vt_image *image);

/* Whether only its name is known. Such an image has no bytes, functions or lines. */
bool vt_image_is_missing(const struct vt_image *image);

/* 0 unless it is ELF for an architecture that vtrace knows. */
enum vt_arch vt_image_arch(struct vt_image *image);

/* NULL if it has none. */
const uint8_t *vt_image_build_id(struct vt_image *image, size_t *size);

/*
 * The code at @file_offset. *@size is how much is wanted, and is cut to where the executable
 * segment's last page ends. NULL outside such segments: a recording keeps no data.
 */
const uint8_t *vt_image_code(struct vt_image *image, uint64_t file_offset, size_t *size);

/* All the code from @file_offset to the end of its segment, which takes longer to load. */
const uint8_t *vt_image_bytes(struct vt_image *image, uint64_t file_offset, size_t *size);

struct vt_segment {
    uint64_t file_offset;
    uint64_t size; /* in the file */
    uint64_t link_address;
    bool executable;
};

/* The loadable segments. Plain machine code is one, at address 0. */
const struct vt_segment *vt_image_segments(struct vt_image *image, size_t *count);

/* The address that the linker gave to @file_offset, and the reverse. */
uint64_t vt_image_link_address(struct vt_image *image, uint64_t file_offset);
bool vt_image_file_offset(struct vt_image *image, uint64_t link_address, uint64_t *file_offset);

/* By symbols, and by unwind tables where the code is stripped. */
struct vt_function_part vt_image_function_at(struct vt_image *image, uint64_t file_offset);

/* Every function, by index. */
const struct vt_function *vt_image_functions(struct vt_image *image, size_t *count);

/* The parts of @function, its body first. */
const struct vt_function_part *
vt_image_function_parts(struct vt_image *image, const struct vt_function *function, size_t *count);

/*
 * Its best alias, demangled and without parameters: `parse`, `parse.constprop.0`, `ns::Map::find`,
 * `read@plt`; or, with no symbol, its link address as in `gzip+0x4f10`.
 */
const char *vt_image_function_name(struct vt_image *image, const struct vt_function *function);

/* The same alias as the linker spells it. */
const char *vt_image_function_symbol(struct vt_image *image, const struct vt_function *function);

/*
 * The `const struct vt_function *` that @glob names: by any alias, mangled or not, with or without
 * its clone suffix and its leading namespaces. A stub matches only a glob that ends in "@plt".
 */
GPtrArray *vt_image_find_functions(struct vt_image *image, const char *glob);
bool vt_image_function_matches(struct vt_image *image, const struct vt_function *function,
                               const char *glob);

/* The length of @name without a compiler's suffixes, such as ".isra.0" and ".part.1". */
size_t vt_name_without_clone(const char *name);

/* Where an exception that unwinds to @return_offset resumes in that frame, or 0 if it passes on. */
uint64_t vt_image_landing_pad(struct vt_image *image, uint64_t return_offset);

/* Whether its DWARF is from a package of debug symbols, rather than from the user's build. */
bool vt_image_has_packaged_dwarf(struct vt_image *image);

/* Whether there is DWARF, here or in a separate file. Does not open it. */
bool vt_image_has_dwarf(struct vt_image *image);
