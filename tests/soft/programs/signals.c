/* Computes under a storm of signals, and checks all that a handler can see. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "pace.h"

#define EXPECTED_SUM 4320000

extern const char __executable_start[], etext[], faulting_store[], faulting_divide[];
uint64_t awkward(uint64_t rounds);
void store(char *to);
void divide(unsigned by);

/* Keeps the carry flag, RCX, R11 and the red zone live across every kind of branch. */
__asm__(".intel_syntax noprefix\n"
        ".data\n"
        "three: .quad 3\n"
        ".text\n"
        ".type bump, @function\n"
        "bump:  adc rax, [rip + three]\n"
        "       stc\n"
        "       ret\n"
        ".size bump, . - bump\n"
        ".type awkward, @function\n"
        "awkward: xor eax, eax\n"
        "1:     mov ecx, 4\n"
        "       lea r11, [rip + bump]\n"
        "2:     stc\n"
        "       call bump\n"
        "       call r11\n"
        "       mov [rsp - 64], rcx\n"
        "       jc 3f\n"
        "       ud2\n"
        "3:     lea rdx, [rip + 4f]\n"
        "       jmp rdx\n"
        "4:     adc rax, [rsp - 64]\n"
        "       sub rax, r11\n"
        "       jz 5f\n"
        "5:     add rax, r11\n"
        "       loop 2b\n"
        "       add rax, 2\n"
        "       dec rdi\n"
        "       jnz 1b\n"
        "       ret\n"
        ".size awkward, . - awkward\n"
        ".type store, @function\n"
        "store:\n"
        "faulting_store: mov byte ptr [rdi], 1\n"
        "       ret\n"
        ".size store, . - store\n"
        ".type divide, @function\n"
        "divide: xor edx, edx\n"
        "faulting_divide: div edi\n"
        "       ret\n"
        ".size divide, . - divide\n"
        ".att_syntax\n");

static char *page;
static sigjmp_buf escape;
static char other_stack[1 << 16];

static const char *interrupted_at(const ucontext_t *context)
{
    return (const char *)context->uc_mcontext.gregs[REG_RIP];
}

static void on_timer(int signal, siginfo_t *info, void *context)
{
    const char *at = interrupted_at(context);

    CHECK(signal == SIGALRM && info->si_code == SI_KERNEL);
    CHECK(!at || (at >= __executable_start && at < etext) || (uintptr_t)at >> 40 >= 0x70);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    char *frame = __builtin_frame_address(0);

    CHECK(frame > other_stack && frame < other_stack + sizeof(other_stack));
    if (signal == SIGFPE) {
        CHECK(interrupted_at(context) == faulting_divide && info->si_addr == faulting_divide);
        siglongjmp(escape, 1);
    }
    if (!info->si_addr) {
        CHECK(!interrupted_at(context));
        siglongjmp(escape, 1);
    }
    CHECK(interrupted_at(context) == faulting_store && info->si_addr == page);
    mprotect(page, 1, PROT_READ | PROT_WRITE);
}

static void one_round(void)
{
    void (*volatile nowhere)(void) = NULL;

    for (int i = 0; i < 10; i++)
        CHECK(awkward(90000) == EXPECTED_SUM);
    mprotect(page, 1, PROT_READ);
    store(page);
    if (!sigsetjmp(escape, 1))
        divide(0);
    if (!sigsetjmp(escape, 1))
        nowhere();
}

int main(int argc, char **argv)
{
    long interval_us = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    struct sigaction timer = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){other_stack, 0, sizeof(other_stack)}, NULL);
    sigaction(SIGALRM, &timer, NULL);
    sigaction(SIGSEGV, &fault, NULL);
    sigaction(SIGFPE, &fault, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval_us}, {0, interval_us}}, NULL);
    return run_rounds(one_round);
}
