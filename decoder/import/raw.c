/* Plain Intel PT packets, with images that the user names. */
#include <fcntl.h>

#include "decoder/import/import.h"
#include "lib/base/io.h"

#define RAW_PID 1
#define CLOCK_SHIFT 32

static bool add_image(struct vt_import *import, const struct vt_raw_image *image, GError **error)
{
    vt_autofd int fd = vt_import_open_regular(image->path, error);
    g_autofree char *path = g_canonicalize_filename(image->path, NULL);
    const struct vt_stored_file *file =
        fd < 0 ? NULL : vt_store_add(import->store, fd, path, NULL, error);

    if (!file)
        return false;
    if (image->is_elf && vt_image_arch(file->image) != VT_ARCH_X86_64)
        return vt_fail(error, VT_ERROR_FAILED,
                       "%s is not an x86-64 ELF file: for plain code, use --raw FILE:ADDRESS",
                       image->path);
    if (!image->is_elf && vt_image_arch(file->image))
        return vt_fail(error, VT_ERROR_FAILED, "%s is an ELF file: use --elf FILE[:BASE]",
                       image->path);
    vt_import_map(import, RAW_PID, file, image->has_address ? &image->address : NULL);
    return true;
}

static bool convert(struct vt_import *import, const struct vt_raw_trace *trace, GError **error)
{
    vt_autofd int fd = open(trace->path, O_RDONLY | O_CLOEXEC);
    g_autofree char *name = g_path_get_basename(trace->path);
    struct vt_pt_config config = trace->config;

    if (fd < 0)
        return vt_fail_errno(error, "cannot open %s", trace->path);
    if (trace->tsc_mhz) {
        struct vt_perf_clock clock = {.mult = (1000ULL << CLOCK_SHIFT) / trace->tsc_mhz,
                                      .shift = CLOCK_SHIFT};

        config.control |= VT_PT_CONTROL_TSC;
        vt_perf_set_clock(import->converter, &clock);
    }
    import->source = VT_SOURCE_INTEL_PT;
    import->pid = RAW_PID;
    vt_perf_set_pt(import->converter, &config);
    vt_perf_add_thread(import->converter, 0, RAW_PID, RAW_PID, name);
    for (size_t i = 0; i < trace->image_count; i++)
        if (!add_image(import, &trace->images[i], error))
            return false;
    return vt_import_trace_file(vt_perf_buffer(import->converter, -1, RAW_PID), fd, trace->path, 0,
                                error);
}

bool vt_import_raw(const struct vt_raw_trace *trace, int fd, GError **error)
{
    struct vt_import_options options = {0};
    struct vt_import import;

    vt_import_begin(&import, trace->path, &options, fd);
    return vt_import_end(&import, convert(&import, trace, error), error);
}
