#!/usr/bin/python3 -B
"""Wraps one thread's Intel PT, whose TSC counts nanoseconds, as other tools would save it."""
import argparse
import json
import struct
from pathlib import Path

import perfdata
from elf import Elf

PID = 100
TIME_ZERO = 5 * 10**9
CONFIG_BRANCH, CONFIG_TSC = 0x2001, 0x400
PSB = b"\x02\x82" * 8


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True)
    add("--form", choices=perfdata.FORMS + ["bundle"], default="file")
    add("--per-thread", action="store_true")
    add("--untimed", action="store_true")
    add("--record-bytes", type=int, default=1001, help="the most in one AUX record")
    add("--ring", choices=["stream", "snapshots", "samples"], default="stream")
    add("--lose", choices=["truncated", "unsaved", "partial", "sideband", "overwritten"])
    add("--path", help="the name under which the program was mapped")
    add("--kcore", action="store_true", help="as `perf record --kcore`, with the program as kernel")
    add("--inode", type=int, help="give this in place of a build ID")
    add("--uptime-bits", type=int, default=0, help="the TSC's top byte")
    add("trace", type=Path)
    add("program", type=Elf)
    return parser.parse_args()


def add_stream(data, options, at, trace):
    for number, start in enumerate(range(0, len(trace), options.record_bytes)):
        lose = options.lose if number == 2 else None
        if lose == "sideband":
            data.lost(at, 7)
        if lose == "unsaved":
            data.heads[at[3]] += options.record_bytes
            continue
        flags = {"truncated": perfdata.TRUNCATED, "partial": perfdata.PARTIAL}.get(lose, 0)
        size = 100 if lose == "truncated" else options.record_bytes
        data.trace(at, trace[start:start + size], flags, options.per_thread, mark_first=number % 2)
        data.end_round()


def add_copies(data, options, at, trace):
    """Three copies of a ring that holds half the trace, or too little for them to overlap."""
    size = len(trace) // (5 if options.lose else 2) // 8 * 8
    for start in 0, (len(trace) - size) // 2, len(trace) - size:
        # The kernel stops the trace to copy it, so a copy ends on a whole packet.
        end = (trace + PSB).find(PSB, start + size)
        if options.ring == "samples":
            data.sample(at, trace[start:end])
        else:
            data.blob(at, trace[start:end], start, options.per_thread)


def write_kcore(folder, elf):
    """A core file with one segment and no sections."""
    header = struct.pack("<4s3B9xHHI3QI6H", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56, 1,
                         0, 0, 0)
    segment = struct.pack("<II6Q", 1, 7, 4096, elf.address, 0, len(elf.code), len(elf.code), 4096)
    folder.mkdir(parents=True)
    (folder / "kcore").write_bytes(perfdata.padded(header + segment, 4096) + elf.code)


def write_perf(options, trace):
    data = perfdata.PerfData("x86_64", CONFIG_BRANCH | CONFIG_TSC * (not options.untimed),
                             options.ring == "samples", options.kcore)
    start = TIME_ZERO + (options.uptime_bits << 56)
    at = PID, PID, start, 1
    data.describe(1, perfdata.PMU_TYPE, 0, 1, TIME_ZERO, 1, 0x400, 0x800,
                  0 if options.per_thread else 2, options.ring == "snapshots",
                  not options.per_thread, 0x200, 0x3C000, 32, 1, 2, 10, 0)
    data.comm(at, options.program.path.name, is_exec=True)
    if options.kcore:
        data.mmap((2**32 - 1, 0, 0, 0), options.program, "[kernel.kallsyms]_text", build_id=False)
        write_kcore(options.output / "kcore_dir", options.program)
        options.output /= "data"
    else:
        data.mmap(at, options.program, options.path, not options.inode, options.inode or 0)
    data.start(at)
    add = add_stream if options.ring == "stream" else add_copies
    add(data, options, (PID, PID, start + 8 * len(trace), 1), trace)
    data.write(options.output, options.form)


def write_bundle(options, trace):
    folder, elf = options.output, options.program
    folder.mkdir()
    (folder / "trace.pt").write_bytes(trace)
    (folder / "copy").write_bytes(elf.path.read_bytes())
    thread = {"tid": PID}
    module = {"systemPath": options.path or "/opt/program", "file": "copy",
              "loadAddress": hex(elf.base), "uuid": elf.build_id.hex("-", 4).upper()}
    bundle = {"type": "intel-pt",
              "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4},
              "processes": [{"pid": PID, "threads": [thread], "modules": [module]}]}
    if options.per_thread:
        thread["iptTrace"] = "trace.pt"
    else:
        switches = [perfdata.record(15, struct.pack("<4IQ", 0, 0, tid, tid, time), misc)
                    for tid, time, misc in [(7, TIME_ZERO - 9, 0), (PID, TIME_ZERO, 0)]]
        (folder / "switches").write_bytes(b"".join(switches) + bytes(64))
        bundle["cpus"] = [{"id": 3, "iptTrace": "trace.pt", "contextSwitchTrace": "switches"}]
        bundle["tscPerfZeroConversion"] = {"timeMult": 1, "timeShift": 0, "timeZero": TIME_ZERO}
    (folder / "trace.json").write_text(json.dumps(bundle, indent=2) + "\n")


def main():
    options = parse_arguments()
    (write_bundle if options.form == "bundle" else write_perf)(options, options.trace.read_bytes())


if __name__ == "__main__":
    main()
