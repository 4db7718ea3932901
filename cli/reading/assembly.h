/* Instructions as text: x86-64 through Zydis, in Intel syntax, and AArch64 through Capstone. */
#pragma once

#include "cli/reading/reading.h"

struct vt_assembly {
    char text[192]; /* with targets as link addresses */
    char mnemonic[32];
    const char *category; /* such as "arithmetic" or "vector" */
    unsigned size;        /* 0 if it cannot be read */
    bool loads;
    bool stores;
};

struct vt_disassembler;

struct vt_disassembler *vt_disassembler_new(const struct vt_reading *reading);
void vt_disassembler_free(struct vt_disassembler *disassembler);
VT_DEFINE_AUTO(vt_disassembler, vt_disassembler_free)

/* An instruction that cannot be read is "(unknown)". */
void vt_disassemble(struct vt_disassembler *disassembler, const struct vt_file *file,
                    uint64_t offset, struct vt_assembly *assembly);

/* The same without the text, which is most of the work. */
void vt_classify(struct vt_disassembler *disassembler, const struct vt_file *file, uint64_t offset,
                 struct vt_assembly *assembly);
