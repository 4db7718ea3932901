#include "tests/exact/stepper/step.h"

#include <Zydis/Zydis.h>
#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/exact/stepper/maps.h"

#define INT3 0xcc
#define SYSCALL_SIZE 2

struct thread {
    int memory;
    struct vt_step pending; /* what the next step will run */
    bool repeats;
};

struct stepper {
    const struct vt_step_observer *observer;
    ZydisDecoder decoder;
    GHashTable *threads;
};

pid_t vt_step_launch(char **argv)
{
    pid_t child = fork();

    if (child < 0)
        err(125, "fork");
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        execvp(argv[0], argv);
        err(127, "%s", argv[0]);
    }
    waitpid(child, NULL, 0);
    return child;
}

static enum vt_step_kind classify(const ZydisDecodedInstruction *insn)
{
    bool direct = insn->raw.imm[0].is_relative;

    switch (insn->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return VT_STEP_CONDITIONAL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return direct ? VT_STEP_JUMP : VT_STEP_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return direct ? VT_STEP_CALL : VT_STEP_INDIRECT_CALL;
    case ZYDIS_CATEGORY_RET:
        return VT_STEP_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return VT_STEP_KERNEL;
    default:
        return VT_STEP_PLAIN;
    }
}

/* The list is that of arch/x86/kernel/uprobes.c. */
static bool kernel_emulates(const ZydisDecodedInstruction *insn)
{
    bool one_byte = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;

    if (one_byte && (insn->opcode == 0x90 || (insn->opcode & 0xf8) == 0x50))
        return true;
    return insn->raw.imm[0].is_relative && !(one_byte && (insn->opcode & 0xfc) == 0xe0);
}

/* A uprobe shows as an int3 that the file does not have. Puts the file's byte back in @code. */
static bool lift_uprobe(pid_t tid, uint64_t address, uint8_t *code)
{
    struct vt_step_map map;

    if (*code != INT3 || !vt_step_find_map(tid, address, &map))
        return false;

    int fd = open(map.path, O_RDONLY | O_CLOEXEC);
    bool lifted = pread(fd, code, 1, address - map.start + map.file_offset) == 1 && *code != INT3;

    close(fd);
    return lifted;
}

static void look_at(struct stepper *stepper, struct thread *thread, uint64_t address)
{
    struct vt_step *step = &thread->pending;
    uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
    ssize_t size = pread(thread->memory, code, sizeof code, address);
    bool probed = lift_uprobe(step->tid, address, code);
    ZydisDecodedInstruction insn;

    *step = (struct vt_step){.tid = step->tid, .address = address};
    if (size <= 0 ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&stepper->decoder, NULL, code, size, &insn)))
        return;
    step->size = insn.length;
    step->kind = classify(&insn);
    if (probed)
        step->probe = kernel_emulates(&insn) ? VT_STEP_EMULATED : VT_STEP_OUT_OF_LINE;
    thread->repeats = insn.meta.category == ZYDIS_CATEGORY_STRINGOP;
}

static void retire(struct stepper *stepper, struct thread *thread, uint64_t next)
{
    thread->pending.next = next;
    stepper->observer->step(stepper->observer->data, &thread->pending);
}

static pid_t process_of(pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        return tid;
    return strtol(strstr(text, "\nTgid:") + strlen("\nTgid:"), NULL, 10);
}

static void begin_thread(struct stepper *stepper, pid_t tid)
{
    struct thread *thread = g_new0(struct thread, 1);
    struct user_regs_struct regs = {0};

    thread->memory = vt_step_open_memory(tid);
    thread->pending.tid = tid;
    g_hash_table_insert(stepper->threads, GINT_TO_POINTER(tid), thread);
    stepper->observer->begin(stepper->observer->data, process_of(tid), tid);
    ptrace(PTRACE_GETREGS, tid, 0, &regs);
    look_at(stepper, thread, regs.rip);
}

static void end_thread(struct stepper *stepper, struct thread *thread, int signal)
{
    pid_t tid = thread->pending.tid;

    if (thread->pending.kind == VT_STEP_KERNEL && !signal)
        retire(stepper, thread, 0);
    stepper->observer->end(stepper->observer->data, tid, signal);
    close(thread->memory);
    g_hash_table_remove(stepper->threads, GINT_TO_POINTER(tid));
}

/* Returns the signal to pass on. */
static int on_trap(struct stepper *stepper, struct thread *thread)
{
    const struct vt_step *step = &thread->pending;
    struct user_regs_struct regs;
    siginfo_t info;

    if (ptrace(PTRACE_GETREGS, step->tid, 0, &regs) ||
        ptrace(PTRACE_GETSIGINFO, step->tid, 0, &info))
        return 0;

    bool entered_handler = info.si_code == SIGTRAP;
    bool left_exec = info.si_code == TRAP_BRKPT && step->kind != VT_STEP_KERNEL;
    bool mid_repeat = thread->repeats && regs.rip == step->address;
    /* ERESTARTSYS to ERESTART_RESTARTBLOCK: the kernel is about to rewind to the `syscall`. */
    bool restarts = info.si_code == TRAP_BRKPT && -regs.rax >= 512 && -regs.rax <= 516;

    if (!entered_handler && !left_exec && !mid_repeat)
        retire(stepper, thread, regs.rip);
    look_at(stepper, thread, regs.rip - (restarts ? SYSCALL_SIZE : 0));
    return info.si_code == SI_KERNEL ? SIGTRAP : 0;
}

static void on_stop(struct stepper *stepper, struct thread *thread, pid_t tid, int status)
{
    int event = status >> 16;
    int signal = 0;

    if (thread && event == PTRACE_EVENT_EXEC)
        end_thread(stepper, thread, 0);
    if (!thread || event == PTRACE_EVENT_EXEC)
        begin_thread(stepper, tid);
    else if (!event)
        signal = WSTOPSIG(status) == SIGTRAP ? on_trap(stepper, thread) : WSTOPSIG(status);
    ptrace(PTRACE_SINGLESTEP, tid, 0, signal);
}

int vt_step_run(pid_t child, const struct vt_step_observer *observer)
{
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct stepper stepper = {.observer = observer, .threads = threads};
    int result = 0, status;

    ZydisDecoderInit(&stepper.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ptrace(PTRACE_SETOPTIONS, child, 0,
           PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
               PTRACE_O_EXITKILL);
    ptrace(PTRACE_CONT, child, 0, 0);
    for (pid_t tid; (tid = waitpid(-1, &status, __WALL | __WNOTHREAD)) > 0;) {
        struct thread *thread = g_hash_table_lookup(threads, GINT_TO_POINTER(tid));
        int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

        if (WIFSTOPPED(status)) {
            on_stop(&stepper, thread, tid, status);
            continue;
        }
        if (thread)
            end_thread(&stepper, thread, signal);
        if (tid == child)
            result = signal ? 128 + signal : WEXITSTATUS(status);
    }
    return result;
}
