/*
 * The ways into and out of the runtime. A signal may stop a thread at any instruction here, so the
 * header tells vtrace where the program's registers are at each.
 */
#include "wire.h"

#define DIRECTION_FLAG 10
#define OVERFLOW_FLAG 11
#define AREA(field) [rip + start - VT_AREA_SPAN + field]

        .intel_syntax noprefix
        .section .header, "ax"

start:  .long enter - start, reason_saved - start, registers_saved - start, flags_saved - start
        .long vt_gate_syscall - start, syscall_done - start, syscall_saved - start
        .long vt_gate_sigreturn - start, sigreturn_armed - start
        .long sigreturn_done - start, sigreturn_saved - start

        .globl vt_gate_syscall, vt_gate_sigreturn
vt_gate_syscall:
        syscall
syscall_done:
        mov AREA(VT_AREA_R11), r11
syscall_saved:
        mov r11, AREA(VT_AREA_LOG)
        mov rcx, AREA(VT_AREA_TARGET)
        mov AREA(VT_AREA_RCX), rcx
        mov ecx, VT_REASON_SYSRET
        jmp enter

/* Points the signal frame back here, as the kernel would otherwise resume the thread untraced. */
vt_gate_sigreturn:
        mov rcx, [rsp + VT_SIGFRAME_RIP]
        mov AREA(VT_AREA_RETURN_TO), rcx
        lea rcx, [rip + sigreturn_done]
        mov [rsp + VT_SIGFRAME_RIP], rcx
sigreturn_armed:
        syscall
sigreturn_done:
        mov AREA(VT_AREA_RCX), rcx
        mov AREA(VT_AREA_R11), r11
sigreturn_saved:
        mov r11, AREA(VT_AREA_LOG)
        mov ecx, VT_REASON_SIGRET

enter:  mov AREA(VT_AREA_REASON), ecx
        mov AREA(VT_AREA_LOG), r11
reason_saved:
        .set number, 0
        .irp register, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15
        .if number != 2 && number != 11
        mov AREA(VT_AREA_REGISTER(number)), \register
        .endif
        .set number, number + 1
        .endr
registers_saved:
        lea rsp, AREA(VT_AREA_STACK_TOP)
        pushfq
        pop qword ptr AREA(VT_AREA_FLAGS)
flags_saved:
        cld
        lea rdi, AREA(0)
        call vt_runtime_main
        mov AREA(VT_AREA_RESUME), rax
        /* Only the direction and the arithmetic flags have changed, and popfq is slow. */
        mov eax, AREA(VT_AREA_FLAGS)
        bt eax, DIRECTION_FLAG
        jnc 1f
        std
1:      bt eax, OVERFLOW_FLAG
        setc cl
        add cl, 0x7f
        mov ah, al
        sahf
        .set number, 0
        .irp register, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15
        mov \register, AREA(VT_AREA_REGISTER(number))
        .set number, number + 1
        .endr
        mov r11, AREA(VT_AREA_RESUME_R11)
        jmp qword ptr AREA(VT_AREA_RESUME)

/* uint64_t vt_read_vector(unsigned number): the low half of XMM0 to XMM15. */
        .globl vt_read_vector
vt_read_vector:
        mov edi, edi
        lea rax, [rip + 1f]
        lea rax, [rax + 8 * rdi]
        jmp rax
        .balign 8
1:      .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movq rax, xmm\number
        ret
        .balign 8
        .endr

        .section .note.GNU-stack, "", @progbits
