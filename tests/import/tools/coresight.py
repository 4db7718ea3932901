#!/usr/bin/python3 -B
"""Runs a static AArch64 program under qemu-user, and writes what an ETM would have traced.

In a perf.data, process 100 execs the program and, with --processes, forks 101, 102... Each runs the
whole log, in stretches that move between two CPUs.
"""
import argparse
from pathlib import Path

import etm
import perfdata
from elf import Elf

PID = 100
NS_PER_TICK = 2
START_NS = 10**9
ERET = (0xD69F03E0).to_bytes(4, "little")
ETE_DEVARCH = 0x47705A13


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True)
    add("--form", choices=perfdata.FORMS + ["snapshot", "packets", "frames"], default="file",
        help="a perf.data, an Arm snapshot folder, or only the trace, under ID 0x10 if in frames")
    add("--list", type=Path, help="also write the address of each instruction")
    add("--ete", action="store_true", help="an ETE that writes to TRBE, with no frames")
    add("--return-stack", action="store_true")
    add("--speculate", action="store_true")
    add("--timestamps", action="store_true", help="an instruction takes 2 ns")
    add("--shared-sink", action="store_true", help="both CPUs' trace in one buffer, with new IDs")
    add("--kernel", action="store_true", help="the program's `eret` handles exceptions, traced")
    add("--per-thread", action="store_true")
    add("--stretch", type=int, default=10**9, help="instructions between context switches")
    add("--record-bytes", type=int, default=1 << 30, help="the most in one AUX record")
    add("--processes", type=int, default=1)
    add("--overflow", type=int, help="the number of a stretch that an overflow replaces")
    add("--header-version", type=int, default=1)
    add("--tid", type=int, default=PID)
    add("command", nargs="+")
    return parser.parse_args()


def stretches(options, unit, addresses):
    """The thread, the CPU, the time at the end, and the trace of each stretch."""
    time = START_NS
    starts = range(0, len(addresses), options.stretch)
    for number, start in enumerate(starts):
        end = min(start + options.stretch, len(addresses))
        for process in range(options.processes):
            unit.start(options.tid + process)
            if number == options.overflow:
                unit.put(0x00, 0x05)
            else:
                unit.run(addresses, start, end, options.timestamps and time // NS_PER_TICK)
            time += NS_PER_TICK * (end - start)
            yield options.tid + process, (number + process) % 2, time, unit.take()


def framed(trace, cpu=0):
    return etm.frames([(0x10 + 2 * cpu, trace)])


def describe(data, options, unit):
    configr, *idrs = unit.registers(options.timestamps)
    units = []
    for cpu in range(2):
        fields = [configr, 0x10 + 2 * cpu, *idrs, 0x8C] + [ETE_DEVARCH] * options.ete
        fields += [1] * options.timestamps
        units += [0x5050505050505050 if options.ete else 0x4040404040404040, cpu]
        units += [len(fields)] * (options.header_version > 0) + fields
    data.clock(0, NS_PER_TICK, 0)
    data.describe(3, options.header_version, perfdata.PMU_TYPE << 32 | 2, 0, *units)


def add_tasks(data, options, elf):
    """As from two rings, the forks come first, although they happen last."""
    def at(time):
        return options.tid, options.tid, time, 0

    for process in range(1, options.processes):
        data.fork(at(START_NS - 1), options.tid + process, options.tid + process)
    data.comm(at(START_NS - 5), "launcher")
    data.mmap(at(START_NS - 4), elf, "/before/the/exec", build_id=False)
    data.comm(at(START_NS - 3), elf.path.name, is_exec=True)
    data.mmap(at(START_NS - 2), elf)
    data.end_round()


def write_shared(data, parts):
    ids = [0x33, 0x10]
    for cpu, trace_id in enumerate(ids):
        data.trace_id((0, 0, START_NS, cpu), trace_id, sink=7)
    for one, other in zip(parts[::2], parts[1::2]):
        runs = [(ids[cpu], trace[at:at + 37]) for at in range(0, len(one[3] + other[3]), 37)
                for _, cpu, _, trace in (one, other)]
        data.trace((other[0], other[0], other[2], other[1]), etm.frames(runs))


def write_perf(options, unit, elf, parts):
    data = perfdata.PerfData("aarch64", 1 << 14 | options.return_stack << 29)
    describe(data, options, unit)
    add_tasks(data, options, elf)
    if options.shared_sink:
        write_shared(data, parts)
        parts = []
    for number, (tid, cpu, time, trace) in enumerate(parts):
        trace = trace if options.ete else framed(trace, cpu)
        for at in range(0, len(trace), options.record_bytes):
            left = (len(trace) - at - 1) // options.record_bytes
            data.trace((tid, tid, time - left, cpu), trace[at:at + options.record_bytes],
                       perfdata.RAW * options.ete, options.per_thread, mark_first=number % 3)
        data.end_round()
    data.write(options.output, options.form)


def write_snapshot(options, unit, elf, trace):
    names = ["TRCCONFIGR(0x004)", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8"]
    registers = "".join(f"{name}={value:#x}\n" for name, value in zip(names, unit.registers()))
    files = {
        "snapshot.ini": "[snapshot]\nversion=1.0\n\n[device_list]\ndevice0=cpu.ini\n"
                        "device1=etm.ini\n\n[trace]\nmetadata=trace.ini\n",
        "cpu.ini": "[device]\nname=cpu_0\nclass=core\ntype=Cortex-A57\n\n[dump.text]\n"
                   f"file=code.bin\naddress={elf.address + 0x200:#x}\noffset=0x200\n"
                   f"length={len(elf.code) - 0x200 & ~3:#x}\n",
        "etm.ini": f"[device]\nname=etm_0\nclass=trace_source\n"
                   f"type={'ETE' if options.ete else 'ETM4'}\n\n"
                   f"[regs]\nTRCTRACEIDR=0x10\n{registers}",
        "trace.ini": "[trace_buffers]\nbuffers=buffer0\n\n[buffer0]\nname=etr_0\nfile=trace.bin\n"
                     f"format={'source_data' if options.ete else 'coresight'}\n\n"
                     "[source_buffers]\netm_0=etr_0\n\n[core_trace_sources]\ncpu_0=etm_0\n",
    }
    options.output.mkdir(exist_ok=True)
    for name, text in files.items():
        (options.output / name).write_text(text)
    (options.output / "code.bin").write_bytes(elf.code)
    (options.output / "trace.bin").write_bytes(trace if options.ete else framed(trace))


def main():
    options = parse_arguments()
    elf = Elf(options.command[0])
    addresses = etm.execution(elf.path, options.command[1:])
    unit = etm.Unit(etm.instruction_kinds(elf), options.return_stack, options.speculate)
    if options.kernel:
        unit.start(options.tid)
        addresses = unit.run_with_kernel(addresses, elf.address + elf.code.index(ERET),
                                         options.stretch)
        parts = [(options.tid, 0, START_NS, unit.take())]
    else:
        parts = list(stretches(options, unit, addresses))
    if options.list:
        options.list.write_text("".join(f"{address:x}\n" for address in addresses))
    trace = b"".join(part[3] for part in parts)
    if options.form == "snapshot":
        write_snapshot(options, unit, elf, trace)
    elif options.form in perfdata.FORMS:
        write_perf(options, unit, elf, parts)
    else:
        options.output.write_bytes(framed(trace) if options.form == "frames" else trace)


if __name__ == "__main__":
    main()
