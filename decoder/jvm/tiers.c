#include "decoder/jvm/tiers.h"

#include "decoder/views/place.h"

struct vt_tiers vt_tiers_of(struct vt_counted_code code)
{
    struct vt_source_frame frames[VT_MAX_INLINING];
    struct vt_tiers sums = {0};

    for (const struct vt_counted_insn *insn = code.insns; insn < code.insns + code.count; insn++)
        *(vt_file_is_bytecodes(insn->file)                       ? &sums.interpreted
          : vt_file_frames(insn->file, insn->offset, frames) > 1 ? &sums.inlined
                                                                 : &sums.compiled) +=
            (double)insn->cost.instructions;

    double all = sums.interpreted + sums.compiled + sums.inlined;

    return (struct vt_tiers){sums.interpreted / all, sums.compiled / all, sums.inlined / all};
}
