/* Carries the agent's library into vtrace. */
        .section .rodata
        .globl vt_agent_image, vt_agent_image_end
vt_agent_image:
        .incbin "libvtrace-agent.so"
vt_agent_image_end:

        .section .note.GNU-stack, "", @progbits
