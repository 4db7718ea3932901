#include "lib/image/cfi.h"

#include "lib/base/lock.h"
#include "lib/image/debug_info.h"
#include "lib/image/private.h"

struct vt_cfi {
    GMutex lock;
    Elf *elf;
    Dwarf_CFI *handle;
};

static void *open_cfi(struct vt_image *image)
{
    struct vt_cfi *cfi = g_new0(struct vt_cfi, 1);
    const struct vt_section *frames = vt_image_section(image, ".eh_frame");

    g_mutex_init(&cfi->lock);
    if (!frames)
        return cfi;
    vt_section_bytes(image, frames);
    vt_section_bytes(image, vt_image_section(image, ".eh_frame_hdr"));
    elf_version(EV_CURRENT);
    cfi->elf = elf_memory((char *)image->contents.data, image->contents.size);
    cfi->handle = cfi->elf ? dwarf_getcfi_elf(cfi->elf) : NULL;
    return cfi;
}

void vt_cfi_free(struct vt_cfi *cfi)
{
    dwarf_cfi_end(cfi->handle);
    elf_end(cfi->elf);
    g_mutex_clear(&cfi->lock);
    g_free(cfi);
}

bool vt_image_with_frame(struct vt_image *image, uint64_t file_offset, vt_frame_fn *use, void *data)
{
    struct vt_cfi *cfi = vt_image_once(image, &image->cfi, open_cfi);
    uint64_t address = vt_image_link_address(image, file_offset);
    struct vt_image *holder = image->debug ? image->debug : image;
    g_autofree Dwarf_Frame *frame = NULL;

    if (cfi->handle) {
        VT_LOCKED(&cfi->lock);

        if (!dwarf_cfi_addrframe(cfi->handle, address, &frame))
            return use(frame, data);
    }
    if (!vt_image_section(holder, ".debug_frame") && !vt_image_section(holder, ".zdebug_frame"))
        return false;

    VT_LOCKED_DWARF(dwarf, image);

    return !dwarf_cfi_addrframe(dwarf_getcfi(dwarf->main.handle), address, &frame) &&
           use(frame, data);
}
