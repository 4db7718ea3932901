/* PLT stubs. Linkers order them as they like, so each is named by the GOT slot that it reads. */
#include "lib/code/adrp.h"
#include "lib/image/private.h"
#include "lib/image/symbols.h"

#define STUB_SIZE 16
#define AARCH64_HEADER_SIZE 32

static bool is_plt(const struct vt_section *section)
{
    return section->header.sh_flags & SHF_EXECINSTR &&
           (g_str_has_prefix(section->name, ".plt") || !strcmp(section->name, ".iplt"));
}

static unsigned stub_size(struct vt_image *image, const struct vt_section *section)
{
    uint64_t stated = section->header.sh_entsize;
    struct vt_cursor bytes = vt_section_bytes(image, section);

    if (stated == 8 || stated == 24)
        return stated;

    /* A static x86 program's stubs are an indirect jump and a two-byte nop. */
    vt_cursor_take(&bytes, 6);
    return vt_image_arch(image) == VT_ARCH_X86_64 && vt_cursor_uint(&bytes, 2) == 0x9066
               ? 8
               : STUB_SIZE;
}

void vt_image_add_stub_marks(struct vt_image *image, GArray *marks)
{
    const struct vt_elf *elf = vt_image_elf(image);

    for (const struct vt_section *section = elf->sections;
         section < elf->sections + elf->section_count; section++) {
        if (!is_plt(section))
            continue;

        struct vt_cursor bytes = vt_section_bytes(image, section);
        struct vt_mark mark = {.start = section->header.sh_offset, .kind = VT_MARK_STUB};
        unsigned size = stub_size(image, section);
        bool long_header = vt_image_arch(image) == VT_ARCH_AARCH64 &&
                           !strcmp(section->name, ".plt") && vt_image_section(image, ".dynsym");

        for (mark.size = long_header ? AARCH64_HEADER_SIZE : size;
             vt_cursor_take(&bytes, mark.size); mark.size = size) {
            g_array_append_val(marks, mark);
            mark.start += mark.size;
        }
    }
}

/* `jmp *slot(%rip)`, after endbr64 and a bnd prefix or not. */
static uint64_t x86_slot(struct vt_cursor code, uint64_t address)
{
    const uint8_t *jump = memmem(code.at, MIN(vt_cursor_left(&code), 7), "\xff\x25", 2);

    if (!jump)
        return 0;
    address += jump - code.at + 6;
    vt_cursor_take(&code, jump - code.at + 2);
    return address + (int32_t)vt_cursor_uint(&code, 4);
}

/* `adrp x16, page; ldr x17, [x16, offset]`, after bti or not. */
static uint64_t aarch64_slot(struct vt_cursor code, uint64_t address)
{
    for (int i = 0; i < 2; i++, address += 4) {
        uint32_t adrp = vt_cursor_uint(&code, 4);

        if ((adrp & 0x9f00001f) == 0x90000010)
            return vt_aarch64_adrp_page(address, adrp) +
                   (vt_cursor_uint(&code, 4) >> 10 & 0xfff) * 8;
    }
    return 0;
}

static const char *relocation_symbol(struct vt_image *image, const struct vt_section *section,
                                     const Elf64_Rela *relocation)
{
    const struct vt_section *table = vt_section_link(image, section);
    uint64_t resolver;
    Elf64_Sym symbol;

    if (!ELF64_R_SYM(relocation->r_info)) {
        if (!vt_image_file_offset(image, relocation->r_addend, &resolver))
            return NULL;

        const struct vt_function *function = vt_image_function_at(image, resolver).function;

        return function && function->resolver ? vt_image_function_symbol(image, function) : NULL;
    }

    struct vt_cursor symbols = vt_section_bytes(image, table);

    vt_cursor_take(&symbols, ELF64_R_SYM(relocation->r_info) * sizeof(symbol));
    vt_cursor_read(&symbols, &symbol, sizeof(symbol));
    return vt_string_at(vt_section_bytes(image, vt_section_link(image, table)), symbol.st_name);
}

const char *vt_image_stub_symbol(struct vt_image *image, uint64_t file_offset)
{
    static const char *const tables[] = {".rela.plt", ".rela.iplt", ".rela.dyn"};
    struct vt_cursor code = vt_image_range(image, file_offset, STUB_SIZE);
    uint64_t address = vt_image_link_address(image, file_offset);
    uint64_t slot = vt_image_arch(image) == VT_ARCH_AARCH64 ? aarch64_slot(code, address)
                                                            : x86_slot(code, address);

    for (size_t i = 0; slot && i < G_N_ELEMENTS(tables); i++) {
        const struct vt_section *section = vt_image_section(image, tables[i]);
        struct vt_cursor relocations = vt_section_bytes(image, section);

        for (Elf64_Rela entry; vt_cursor_read(&relocations, &entry, sizeof(entry));) {
            if (entry.r_offset == slot)
                return relocation_symbol(image, section, &entry);
        }
    }
    return NULL;
}
