/*
 * The code that the player claims to run, for either architecture. drive() makes a system call and
 * then calls one of the other two, over and over.
 */
#include "known.h"

.macro counting name, trips
    .balign KNOWN_SPACING
    .type \name, %function
\name:
#ifdef __aarch64__
    mov x0, #\trips
1:  subs x0, x0, #1
    b.ne 1b
#else
    mov $\trips, %ecx
1:  dec %ecx
    jnz 1b
#endif
    ret
    .size \name, . - \name
.endm

    .text
    /* Where _init would be. */
    nop
    .balign KNOWN_SPACING
    .globl drive
    .type drive, %function
drive:
#ifdef __aarch64__
0:  svc #0
    blr x1
    b 0b
#else
0:  syscall
    call *%rbx
    jmp 0b
#endif
    .size drive, . - drive

counting walk, KNOWN_WALK_TRIPS
counting hop, KNOWN_HOP_TRIPS
