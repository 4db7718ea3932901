/* Carries the linked runtime into vtrace. */
        .section .rodata
        .balign 8
        .globl vt_runtime_image, vt_runtime_image_end
vt_runtime_image:
        .incbin "runtime.bin"
vt_runtime_image_end:

        .section .note.GNU-stack, "", @progbits
