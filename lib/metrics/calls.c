#include "lib/metrics/calls.h"

#include "lib/code/isa.h"

GArray *vt_function_calls(struct vt_image *image, const struct vt_function *function)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct vt_call_site));
    size_t count;
    const struct vt_function_part *parts = vt_image_function_parts(image, function, &count);
    struct vt_isa_decoder decoder;
    struct vt_insn insn;

    vt_isa_init(&decoder, vt_image_arch(image) == VT_ARCH_X86_64 ? VT_ISA_X86_64 : VT_ISA_AARCH64);
    for (const struct vt_function_part *part = parts; part < parts + count; part++) {
        size_t size = part->end - part->start;
        const uint8_t *code = vt_image_code(image, part->start, &size);

        for (size_t at = 0; code && at < size &&
                            vt_isa_decode(&decoder, code + at, size - at, part->start + at, &insn);
             at += insn.size) {
            struct vt_call_site site = {part->start + at, part->start + at + insn.size,
                                        insn.kind == VT_INSN_JUMP || insn.kind == VT_INSN_BRANCH};

            if (site.tail || insn.kind == VT_INSN_CALL)
                site.callee = vt_image_function_at(image, insn.target).function;
            if (site.tail ? site.callee && site.callee != function
                          : site.callee || insn.kind == VT_INSN_INDIRECT_CALL)
                g_array_append_val(sites, site);
        }
    }
    return sites;
}

char *vt_callee_name(struct vt_image *image, const struct vt_function *callee)
{
    const char *name = vt_image_function_name(image, callee);

    return g_strndup(name, callee->stub ? strcspn(name, "@") : strlen(name));
}
