#!/usr/bin/python3
"""Prints a random, freestanding x86-64 program that is awkward to translate and to decode.

Usage: generate.py SEED [--fixed] [--vectors sse|avx|avx512] [--only NAME,...]
                   [--laps N] [--ticks] > program.S
Link it with -nostdlib, and -static for --fixed or else -static-pie.

The program ends by itself, and prints all its registers and data. Every register and flag stays
live from one statement to the next and steers later branches, so a tracer that disturbs one
changes both the path and the output. --only keeps some kinds of statement, to narrow a failure.
--ticks has a timer interrupt it at any point, with a handler tick() that changes nothing.
"""
import argparse
import random

REGISTERS = "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14".split()
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
FUNCTIONS = 24
DATA_SIZE = 512

RIP_RELATIVE = {
    "sse": [
        "mov {m}, {r}", "mov {r}, {m}", "add {r}, {m}", "adc {m}, {r}", "xchg {r}, {m}",
        "addb $77, {m}", "xorw $0x1234, {m}", "addl $0x12345678, {m}", "movq $-5, {m}",
        "cmpq $3, {m}", "testb $1, {m}", "imul $1234567, {m}, {r}", "rolq $5, {m}",
        "rolq %cl, {m}", "btcq $9, {m}", "shld $3, {r}, {m}", "lock xadd {r}, {m}",
        "lock cmpxchg {r}, {m}", "lock cmpxchg16b {m}", "mulq {m}", "cmov{c} {m}, {r}",
        "set{c} {m}", "movzbq {m}, {r}", "mov {m}, %ah", "xor %ch, {m}", "push {m}; pop {r}",
        "push {r}; popq {m}", "prefetcht0 {m}", "nopl {m}", "crc32q {m}, {r}", "popcnt {m}, {r}",
        "paddq {m}, %xmm1", "pshufd $27, {m}, %xmm2", "pinsrq $1, {m}, %xmm1",
        "pextrw $2, %xmm1, {m}", "movdqa %xmm1, {m}", "fildl {m}; fistpq {m}",
        "lea {m}, {r}; sub base(%rip), {r}", "ds addq {r}, {m}",
        "mov {m}, %al; mov %ax, 1+{m}; mov {m}, %eax; mov %al, 5+{m}; mov {m}, %rax; mov %ah, {m}",
        "mov %rax, {m}; mov 3+{m}, %ax; mov %eax, 2+{m}; mov {m}, %r8",
    ],
    "avx": [
        "vpaddd {m}, %ymm1, %ymm1", "vpermq $78, {m}, %ymm9", "vpxor %ymm9, %ymm1, %ymm1",
        "vextracti128 $1, %ymm1, {m}", "vpblendvb %ymm9, {m}, %ymm1, %ymm2", "andn {m}, {r}, {s}",
        "rorx $7, {m}, {r}", "mulx {m}, {r}, {s}", "shlx {r}, {m}, {s}", "movbe {m}, {r}",
    ],
    "avx512": [
        "vpaddq {m}, %zmm1, %zmm1", "vpaddd {m}{{1to16}}, %zmm1, %zmm17", "kmovw {m}, %k1",
        "vpternlogd $0x96, {m}, %zmm17, %zmm1", "vmovdqu32 %zmm1, {m}{{%k1}}",
        "vpcmpd $1, {m}, %zmm1, %k1; kortestw %k1, %k1",
    ],
}

# Takes the signal's address into the checksum, and resumes at the address in `resume`.
PROLOGUE = """
    .text
    .globl _start
    .type handler, @function
handler:
    mov 168(%rdx), %rax
    sub base(%rip), %rax
    add %rax, 96(%rdx)
    mov resume(%rip), %rax
    mov %rax, 168(%rdx)
    ret
    .size handler, .-handler
restorer:
    mov $15, %eax
    syscall
    .type _start, @function
_start:
    lea _start(%rip), %rax
    mov %rax, base(%rip)
    lea restorer(%rip), %rax
    lea handler(%rip), %rdx
    push $0; push %rax; push $0x04000004; push %rdx
    .irp signal, 4, 11
    mov $13, %eax; mov $\\signal, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d
    syscall
    .endr
    mov $158, %eax; mov $0x1002, %edi; lea pointer(%rip), %rsi
    syscall
"""

# SIGALRM, every 200 microseconds.
TICKS = """
    lea tick(%rip), %rdx
    mov %rdx, (%rsp)
    mov $13, %eax; mov $14, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d
    syscall
    push $200; push $0; push $200; push $0
    mov $38, %eax; xor %edi, %edi; mov %rsp, %rsi
    syscall
    .subsection 1
    .type tick, @function
tick:
    ret
    .size tick, .-tick
    .subsection 0
"""


class Program:
    def __init__(self, options):
        self.random = random.Random(options.seed)
        self.fixed = options.fixed
        self.laps = options.laps
        self.ticks = options.ticks
        levels = list(RIP_RELATIVE)
        self.operands = [form for level in levels[:levels.index(options.vectors) + 1]
                         for form in RIP_RELATIVE[level]]
        self.kinds = options.only.split(",") if options.only else [
            name[3:] for name in dir(self) if name.startswith("do_")]
        self.lines = []
        self.labels = 0
        self.depth = 0
        self.cost = 0  # a bound on the instructions that the current function runs
        self.weight = 1
        self.costs = {}

    def emit(self, *lines):
        self.lines += lines
        self.cost += self.weight * len(lines)

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def register(self):
        return "%" + self.random.choice(REGISTERS + ["rcx", "rax"])

    def condition(self):
        return self.random.choice(CONDITIONS)

    def block(self):
        self.depth += 1
        for _ in range(self.random.randint(0, 4) if self.depth < 4 else 0):
            getattr(self, "do_" + self.random.choice(self.kinds))()
        self.depth -= 1

    def repeated(self, times):
        self.weight *= times
        self.block()
        self.weight //= times

    def callee(self):
        name = self.random.choice([name for name, cost in self.costs.items()
                                   if cost * self.weight < 600 or name == "leaf"])
        self.cost += self.costs[name] * self.weight
        return name

    def transfer(self, verb, target):
        """Goes to @target in one of the indirect ways, with the flags and registers intact."""
        r = self.register()
        forms = ["*pointer(%rip)", "*%fs:0", "*-8(%rsp)", "*-128(%rsp)", "register", "indexed"]
        form = self.random.choice(forms + ["*pointer"] * self.fixed)
        prefix = self.random.choice(["", "", "notrack ", "bnd "]) if "%fs" not in form else ""
        self.emit(f"mov {r}, spill(%rip)", f"lea {target}(%rip), {r}")
        if form == "register":
            self.emit(f"{prefix}{verb} *{r}")
        elif form == "indexed":
            self.emit(f"mov {r}, pointer(%rip)", f"lea pointer-24(%rip), {r}",
                      f"{prefix}{verb} *24({r})")
        else:
            slot = form[1:] if "rsp" in form else "pointer(%rip)"
            self.emit(f"mov {r}, {slot}", f"mov spill(%rip), {r}", f"{prefix}{verb} {form}")

    def do_arithmetic(self):
        for _ in range(self.random.choice([1, 2, 3, 40 if self.weight == 1 else 4])):
            verb = self.random.choice(["add", "adc", "sbb", "xor", "cmp", "xchg", "xadd"])
            self.emit(f"{verb} {self.register()}, {self.random.choice([self.register(), '%r15'])}")

    def do_mix(self):
        r = self.register()
        self.emit("lahf", "seto %al", "lea (%rax,%r15,8), %r15", f"crc32q %r15, {r}",
                  f"adc {r}, %r15", "ror $13, %r15")

    def do_operands(self):
        for _ in range(3):
            self.emit(self.random.choice(self.operands).format(
                m=f"data+{self.random.randrange(0, DATA_SIZE, 64)}(%rip)", r=self.register(),
                s=self.register(), c=self.condition()))

    def do_if(self):
        other, end = self.label(), self.label()
        self.emit(f"{self.random.choice(['', '{disp32} '])}j{self.condition()} {other}")
        self.block()
        self.emit(f"jmp {end}", f"{other}:")
        self.block()
        self.emit(f"{end}:")

    def do_ladder(self):
        end = self.label()
        self.emit(f"j{self.condition()} .+2", f"cmp {self.register()}, %r15")
        self.emit(*[f"je {end}"] * self.random.choice([2, 7, 70 if self.weight == 1 else 3]))
        self.emit("not %r15", f"{end}:")

    def do_while(self):
        top, times = self.label(), self.random.randint(1, 6)
        self.emit(f"push ${times}", f"{top}:")
        self.repeated(times)
        self.emit("decq (%rsp)", f"jnz {top}", "lea 8(%rsp), %rsp")

    def do_loop(self):
        top, end, verb = self.label(), self.label(), self.random.choice(["loop", "loope", "loopne"])
        narrow = self.random.random() < 0.3
        self.emit("movzbl %r15b, %ecx", "and $7, %ecx")
        if narrow:
            self.emit("bts $40, %rcx")
        self.emit(f"{'jecxz' if narrow else 'jrcxz'} {end}", f"{top}:", "adc %rcx, %r15",
                  f"{'addr32 ' * narrow}{verb} {top}", f"{end}:", "mov $3, %ecx", "loop .")
        self.cost += 12 * self.weight

    def do_switch(self):
        table, end = self.label(), self.label()
        cases = [self.label() for _ in range(4)]
        r = self.register()
        self.emit(f"mov %r15, {r}", f"and $3, {r}")
        if self.fixed:
            self.emit(f"jmp *{table}(,{r},8)", f"{table}: .quad {', '.join(cases)}")
        else:
            self.emit("push %r15", f"lea {table}(%rip), %r15", f"movslq (%r15,{r},4), {r}",
                      f"add %r15, {r}", "pop %r15", f"jmp *{r}",
                      f"{table}: .long {', '.join(f'{case}-{table}' for case in cases)}")
        for case in cases:
            self.emit(f"{case}:")
            self.depth += 1
            self.block()
            self.depth -= 1
            self.emit(self.random.choice([f"jmp {end}", "inc %r15"]))
        self.emit(f"{end}:")

    def do_call(self):
        self.emit(f"call {self.callee()}")

    def do_indirect_call(self):
        self.transfer("call", self.callee())

    def do_call_next(self):
        r = self.register()
        self.emit("call .+5", f"pop {r}", f"sub base(%rip), {r}")

    def do_odd_return(self):
        body, end, r = self.label(), self.label(), self.register()
        self.emit(*self.random.choice([
            [f"push {r}", "push %r15", f"call {body}", f"jmp {end}", f"{body}:",
             f"adc 8(%rsp), {r}", "ret $16"],
            [f"call {body}", "ud2", f"{body}:", f"lea {end}(%rip), {r}", f"mov {r}, (%rsp)", "ret"],
            [f"lea {end}(%rip), {r}", f"push {r}", "ret"],
            [f"call {body}", "ud2", f"{body}:", "call .+7", "ud2", "lea 16(%rsp), %rsp"],
            [f"call {body}", f"jmp {end}", f"{body}:", f"pop {r}", f"jmp *{r}"],
        ]), f"{end}:")

    def do_recursion(self):
        body, out, end = self.label(), self.label(), self.label()
        depth = self.random.choice([3, 70 if self.weight == 1 else 5])
        self.emit(f"mov ${depth}, %ecx", f"call {body}", f"jmp {end}", f"{body}:", f"jrcxz {out}",
                  "lea -1(%rcx), %rcx", f"call {body}", f"{out}:", "ret", f"{end}:")
        self.cost += 4 * depth * self.weight

    def do_red_zone(self):
        on, end = self.label(), self.label()
        slots = [-16, -self.random.randrange(24, 120, 8), -120]
        self.emit(*[f"mov {self.register()}, {slot}(%rsp)" for slot in slots])
        self.transfer("jmp", on)
        self.emit("ud2", f"{on}:", f"j{self.condition()} {end}")
        self.random.choice([self.do_syscall, self.do_mix, self.do_ladder])()
        self.emit(f"{end}:", *[f"adc {slot}(%rsp), %r15" for slot in slots])

    def do_overlap(self):
        """Two paths read the same bytes as different instructions."""
        self.emit(*self.random.choice([
            [f"j{self.condition()} .+3", ".byte 0xb8", "inc %r15", "cmc"],
            [f"j{self.condition()} .+3", "lock incq data(%rip)"],
            [".byte 0xeb", "inc %eax"],
        ]))

    def do_string(self):
        backwards = self.random.random() < 0.3
        on = self.label()
        self.emit("lea data+128(%rip), %rsi", "lea data+300(%rip), %rdi", "mov %r15d, %ecx",
                  "and $3, %ecx", "std" if backwards else "cld", f"j{self.condition()} {on}", "nop",
                  f"{on}:", self.random.choice(["rep movsb", "rep stosq", "repe cmpsb",
                                                "repne scasw", "rep lodsl", "movsq"]), "cld")

    def do_syscall(self):
        # getuid. R11 takes the flags, in which a single-stepper's trap flag shows.
        self.emit("mov $102, %eax", "syscall", "adc %rcx, %r15", "and $0x8d5, %r11")

    def do_fault(self):
        on = self.label()
        self.emit(f"lea {on}(%rip), %rax", "mov %rax, resume(%rip)", "mov $8, %eax",
                  self.random.choice(["ud2", "hlt", "mov (%rax), %rcx", "call *(%rax)",
                                      "jmp *(%rax)", "mov %rcx, _start(%rip)"]), f"{on}:")
        self.cost += 10 * self.weight

    def function(self, name, blocks):
        self.cost = 0
        self.emit(f".type {name}, @function", f"{name}:")
        for _ in range(blocks):
            self.block()
        ending = self.random.randrange(5) if self.costs else 0
        if ending == 1:
            self.emit(f"jmp {self.callee()}")
        elif ending == 2:
            self.transfer("jmp", self.callee())
        elif ending == 3:
            self.emit(f"j{self.condition()} {self.callee()}", "rep ret")
        else:
            self.emit("ret")
        self.emit(f".size {name}, .-{name}")
        self.costs[name] = self.cost

    def text(self):
        names = [f"f{number}" for number in range(FUNCTIONS)]
        self.emit(PROLOGUE, TICKS * self.ticks)
        self.emit(*[f"movabs ${self.random.getrandbits(64)}, %{r}" for r in REGISTERS + ["r15"]])
        self.emit("cmp %rax, %rbx", f"push ${self.laps}", "again:",
                  *[f"call {name}" for name in names], "decq (%rsp)", "jnz again")
        self.emit(*[f"xor %{r}, data+{8 * i}(%rip)" for i, r in enumerate(REGISTERS + ["r15"])])
        self.emit("mov $1, %eax", "mov $1, %edi", "lea data(%rip), %rsi", f"mov ${DATA_SIZE}, %edx",
                  "syscall", "mov $231, %eax", "xor %edi, %edi", "syscall",
                  ".size _start, .-_start")
        self.function("leaf", 0)
        for name in names:
            self.function(name, 2)
        self.emit(".data", ".balign 64", "data:",
                  *[f".quad {self.random.getrandbits(64)}" for _ in range(DATA_SIZE // 8)],
                  *[f"{name}: .quad 0" for name in ["base", "pointer", "spill", "resume"]],
                  '.section .note.GNU-stack, ""')
        return "\n".join(self.lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--vectors", choices=list(RIP_RELATIVE), default="sse")
    parser.add_argument("--only")
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--ticks", action="store_true")
    print(Program(parser.parse_args()).text())


if __name__ == "__main__":
    main()
