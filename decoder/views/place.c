#include "decoder/views/place.h"

#include "decoder/jvm/java.h"

uint64_t vt_file_link_address(const struct vt_file *file, uint64_t file_offset)
{
    if (vt_file_is_bytecodes(file))
        return vt_java_bci_at(file->java, file_offset);
    return file->image ? vt_image_link_address(file->image, file_offset) : file_offset;
}

bool vt_file_has_source(const struct vt_file *file)
{
    return file->java || (file->image && vt_image_has_dwarf(file->image));
}

bool vt_file_line(const struct vt_file *file, uint64_t file_offset, struct vt_line *line)
{
    *line = (struct vt_line){0};
    if (file->java)
        return vt_java_line(file, file_offset, line);
    return vt_file_has_source(file) && vt_image_line(file->image, file_offset, line);
}

size_t vt_file_frames(const struct vt_file *file, uint64_t file_offset,
                      struct vt_source_frame frames[VT_MAX_INLINING])
{
    if (file->java)
        return vt_java_frames(file, file_offset, frames, VT_MAX_INLINING);
    if (!vt_file_has_source(file))
        return 0;
    return vt_image_frames(file->image, file_offset, frames, VT_MAX_INLINING);
}

struct vt_source_frame vt_file_outer_frame(const struct vt_file *file, uint64_t file_offset)
{
    struct vt_source_frame frames[VT_MAX_INLINING];
    size_t count = vt_file_frames(file, file_offset, frames);

    return count ? frames[count - 1] : (struct vt_source_frame){0};
}

char *vt_file_build_id(const struct vt_file *file)
{
    size_t size = 0;
    const uint8_t *build_id = file->image ? vt_image_build_id(file->image, &size) : NULL;
    GString *hex = g_string_new(NULL);

    for (size_t i = 0; build_id && i < size; i++)
        g_string_append_printf(hex, "%02x", build_id[i]);
    return g_string_free(hex, FALSE);
}

bool vt_file_is_library(const struct vt_file *file)
{
    return (*file->name == '[' && !file->java) || g_strrstr(file->name, ".so.") ||
           g_str_has_suffix(file->name, ".so");
}
