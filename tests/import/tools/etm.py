"""An ETMv4 trace unit and a CoreSight formatter in software, fed by qemu-user's execution log."""
import random
import shutil
import struct
import subprocess
import tempfile

PLAIN, BRANCH, CALL, INDIRECT, INDIRECT_CALL, SYSCALL, BARRIER = range(7)
KINDS = [(0xFC000000, 0x94000000, CALL), (0xFC000000, 0x14000000, BARRIER),
         (0xFF000000, 0x54000000, BRANCH), (0x7C000000, 0x34000000, BRANCH),
         (0xFEFF0000, 0xD63F0000, INDIRECT_CALL), (0xFE000000, 0xD6000000, INDIRECT),
         (0xFFE0001F, 0xD4000001, SYSCALL), (0xFFFFF0FF, 0xD50330DF, BARRIER)]
ATOM_PATTERNS = {"NEEEE": 0xF5, "NNNNN": 0xD5, "NENEN": 0xD6, "ENENE": 0xD7,
                 "NEEE": 0xDC, "NNNN": 0xDD, "NENE": 0xDE, "ENEN": 0xDF}
EXCEPTION_CALL, EXCEPTION_IRQ = 2, 14
KERNEL_VECTOR = 0xFFFF800008010400
RETURN_STACK_DEPTH = 8
SPECULATION_DEPTH = 16


def execution(program, arguments):
    """The address of every instruction that an AArch64 program runs.

    Its C library walks its environment and its path, so neither is left to the caller.
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        command = [shutil.which("qemu-aarch64"), "-cpu", "cortex-a57", "-singlestep", "-d",
                   "exec,nochain", shutil.copy(program, f"{folder}/program"), *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              env={}) as qemu:
            addresses = [int(line.split(b"/", 2)[1], 16) for line in qemu.stderr]
    assert qemu.returncode == 0
    return addresses


def instruction_kinds(elf):
    """By address. `b` counts as a barrier: it has an atom that is always E, and no more."""
    words = struct.unpack_from(f"<{len(elf.code) // 4}I", elf.code)
    return {elf.address + 4 * i: next((kind for mask, value, kind in KINDS if word & mask == value),
                                      PLAIN)
            for i, word in enumerate(words) if word >> 26 & 7 == 5}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Unit:
    """Traces user mode only. A stretch, from start() to take(), is one thread's time on a CPU."""

    def __init__(self, kinds, return_stack=False, speculate=False, sync_bytes=1024):
        self.kinds = kinds
        self.return_stack = return_stack
        self.speculate = speculate
        self.sync_bytes = sync_bytes
        self.random = random.Random(1)
        self.out = bytearray()
        self.atoms = ""
        self.uncommitted = 0

    def registers(self, timestamps=False):
        """TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2 and TRCIDR8: an ETMv4.2 that traces context IDs."""
        return [0x40 | timestamps << 11 | self.return_stack << 12, 0x28000EA1, 0x4100F422,
                0x20001088, SPECULATION_DEPTH * self.speculate]

    def put_atoms(self):
        atoms, self.atoms = self.atoms, ""
        while atoms:
            run = min(len(atoms) - len(atoms.lstrip("E")), 23, len(atoms) - 1)
            size = next((n for n in (5, 4) if len(atoms) >= n and atoms[:n] in ATOM_PATTERNS), 0)
            if run >= 3:
                size, header = run + 1, 0xC0 | (atoms[run] == "N") << 5 | run - 3
            elif size:
                header = ATOM_PATTERNS[atoms[:size]]
            else:
                size = min(len(atoms), 3)
                header = (0xF6, 0xD8, 0xF8)[size - 1] | sum((atom == "E") << i for i, atom
                                                            in enumerate(atoms[:size]))
            self.out.append(header)
            atoms = atoms[size:]

    def put(self, *packet):
        self.put_atoms()
        self.out += bytes(packet)

    def commit(self):
        if self.speculate and self.uncommitted:
            self.put(0x2D, *varint(self.uncommitted))
        self.uncommitted = 0

    def atom(self, taken):
        if self.speculate and self.uncommitted >= SPECULATION_DEPTH - 4:
            self.commit()
        luck = self.random.random() if self.speculate else 1
        if luck < 0.05:
            self.atoms += "EN"
            self.put(0x2E, 2)
        self.atoms += "E" if taken != (0.05 <= luck < 0.1) else "N"
        if 0.05 <= luck < 0.1:
            self.put(0x30)
        self.uncommitted += 1
        if len(self.atoms) >= 48:
            self.put_atoms()

    def address(self, address, level=None):
        """With an exception @level, the context comes too."""
        changed = address ^ self.history[0]
        low = [address >> 2 & 127, address >> 9 & 127, *(address >> 16).to_bytes(6, "little")]
        if level is not None:
            self.put(0x85, *low, 0xB0 | level, *struct.pack("<I", self.tid))
        elif address in self.history:
            self.put(0x90 | self.history.index(address))
        elif changed < 1 << 9:
            self.put(0x95, low[0])
        elif changed < 1 << 17:
            self.put(0x95, low[0] | 128, address >> 9 & 255)
        elif changed < 1 << 32:
            self.put(0x9A, *low[:4])
        else:
            self.put(0x9D, *low)
        self.history = [address, *self.history[:2]]

    def sync(self):
        self.commit()
        self.put(*bytes(11), 0x80, 0x01, 0x01, 0x00)
        self.history = [0, 0, 0]
        self.returns = []
        self.synced_at = len(self.out)
        self.owes_address = True

    def resume(self, address):
        self.put(0x04)
        self.returns = []
        self.address(address, level=0)
        self.owes_address = False

    def start(self, tid):
        self.tid = tid
        self.sync()

    def timestamp(self, ticks):
        self.put(0x02, *(ticks >> 7 * i & 127 | 128 for i in range(8)), ticks >> 56)

    def exception(self, kind, return_address, handler=KERNEL_VECTOR):
        self.put(0x06, kind << 1 | 1)
        self.address(return_address)
        self.uncommitted += 1
        self.commit()
        self.address(handler, level=1)

    def branch(self, kind, address, target):
        self.atom(kind != BRANCH or target != address + 4)
        indirect = kind in (INDIRECT, INDIRECT_CALL)
        # Real units give the address that a sync point needs either at once or a branch later.
        if len(self.out) - self.synced_at > self.sync_bytes and not self.owes_address:
            self.sync()
            if not indirect and self.random.random() < 0.3:
                return
        if self.owes_address:
            self.address(target, level=0)
            self.owes_address = False
            return
        if kind == INDIRECT and self.returns[-1:] == [target]:
            self.returns.pop()
        elif indirect:
            self.address(target)
        if kind in (CALL, INDIRECT_CALL) and self.return_stack:
            self.returns = [*self.returns[1 - RETURN_STACK_DEPTH:], address + 4]

    def run(self, addresses, start, end, ticks=None):
        """Traces from instruction @start, at time @ticks, and is interrupted before @end.

        An instruction takes one tick. As on real units, a timestamp comes a branch late.
        """
        running = owes_timestamp = False
        for index in range(start, end):
            address = addresses[index]
            if not running:
                self.resume(address)
                owes_timestamp = bool(ticks)
            kind = self.kinds.get(address)
            running = kind != SYSCALL
            if kind == SYSCALL:
                self.exception(EXCEPTION_CALL, address + 4)
            elif kind:
                self.branch(kind, address, addresses[index + 1])
            if kind and owes_timestamp:
                self.timestamp(ticks + index - start)
                owes_timestamp = False
        if running:
            self.exception(EXCEPTION_IRQ, addresses[end])
        if ticks:
            self.timestamp(ticks + end - start)

    def run_with_kernel(self, addresses, handler, interval):
        """Traces every level, with an `eret` at @handler. Returns all the addresses that ran."""
        ran = []
        self.resume(addresses[0])
        for index, (address, following) in enumerate(zip(addresses, addresses[1:])):
            kind = self.kinds.get(address)
            ran.append(address)
            if kind and kind != SYSCALL:
                self.branch(kind, address, following)
            if kind == SYSCALL or index % interval == 0:
                self.exception(EXCEPTION_CALL if kind == SYSCALL else EXCEPTION_IRQ, following,
                               handler)
                self.atom(True)
                self.put(0x07)
                self.address(following, level=0)
                ran.append(handler)
        self.exception(EXCEPTION_CALL, addresses[-1] + 4)
        return ran + addresses[-1:]

    def take(self):
        self.put_atoms()
        trace, self.out = bytes(self.out), bytearray()
        return trace


def frames(runs):
    """The formatter's 16-byte frames for @runs, each a trace ID and some of its bytes."""
    items = [(source, byte) for source, data in runs for byte in data]
    end = len(items)
    items += [(0, 0)] * 16
    out, at, current = bytearray(), 0, None
    while at < end:
        flags = 0
        for slot in range(8):
            (source, byte), (following, next_byte) = items[at:at + 2]
            if source != current:
                out += bytes([source << 1 | 1, byte] if slot < 7 else [source << 1 | 1])
                current = source
                at += slot < 7
            elif slot < 7 and following != current:
                out += bytes([following << 1 | 1, byte])
                flags |= 1 << slot
                current = following
                at += 1
            else:
                out += bytes([byte & 0xFE, next_byte] if slot < 7 else [byte & 0xFE])
                flags |= (byte & 1) << slot
                at += 2 if slot < 7 else 1
        out.append(flags)
    return bytes(out)
