/*
 * The oracle: runs a process one instruction at a time under ptrace.
 *
 * It shares no code with vtrace's sources or decoders. An instruction is reported once it has
 * retired, so a `rep` instruction comes once and one that faults does not come at all.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum vt_step_kind {
    VT_STEP_PLAIN,
    VT_STEP_CONDITIONAL,
    VT_STEP_JUMP,
    VT_STEP_CALL,
    VT_STEP_INDIRECT_JUMP,
    VT_STEP_INDIRECT_CALL,
    VT_STEP_RETURN,
    VT_STEP_KERNEL, /* syscall or int */
};

enum vt_step_probe {
    VT_STEP_UNPROBED,
    VT_STEP_EMULATED,    /* a uprobe, and the kernel carries the instruction out itself */
    VT_STEP_OUT_OF_LINE, /* a uprobe, and the kernel runs a copy in the [uprobes] page */
};

struct vt_step {
    pid_t tid;
    uint64_t address;
    uint64_t next; /* where it went, unless that was into the kernel */
    unsigned size;
    enum vt_step_kind kind;
    enum vt_step_probe probe;
};

struct vt_step_observer {
    /* A new thread or process, or a thread that has just done an exec. */
    void (*begin)(void *data, pid_t pid, pid_t tid);
    void (*step)(void *data, const struct vt_step *step);
    /* It exits, or is about to begin again. */
    void (*end)(void *data, pid_t tid, int signal);
    void *data;
};

/* A child that stops just before it executes @argv. */
pid_t vt_step_launch(char **argv);

/* Steps that child and its descendants from its exec to their end. Returns a shell's status. */
int vt_step_run(pid_t child, const struct vt_step_observer *observer);
