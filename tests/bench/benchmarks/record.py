"""Recording every branch, with default values and the file written."""
import os
from pathlib import Path

from harness import MB, geometric_mean

# DynamoRIO's drmemtrace, instructions only: times native, and MB. Debian does not package it, so
# these are the only peer's figures that are not taken in the same run (docs/performance.md).
DYNAMORIO = {"gzip": (5.2, 62), "xz": (3.5, 40), "bzip2": (5.8, 132), "lua": (8.9, 59),
             "sqlite": (12.0, 202), "python": (16.7, 111)}
CALLGRIND = "valgrind --tool=callgrind --collect-jumps=yes --callgrind-out-file=callgrind.out "


def measure(bench, name, command):
    """The native seconds, the traced seconds, and the size of the recording."""
    output = Path(f"{name}.data")

    def remove_old():
        Path(f"{output}.old").unlink(missing_ok=True)

    record = f"vtrace record --source soft --strict -o {output} -- {command}"
    native, traced = bench.compare(command, record, before=remove_old)
    remove_old()
    bench.recorded.add(name)
    return native, traced, os.path.getsize(output) / MB


def slowdown(bench, name, command, at_most):
    native, traced, size = measure(bench, name, command)
    peers = [f"native {native:.2f} s"]
    callgrind = None if bench.quick else bench.execute(CALLGRIND + command) / native
    if callgrind:
        peers.append(f"callgrind {callgrind:.1f}")
    if name in DYNAMORIO:
        peers.append(f"DynamoRIO {DYNAMORIO[name][0]}")
    bench.figure(f"record {name}", traced / native, "x native", ", ".join(peers), at_most=at_most)
    return traced / native, callgrind, size


def run(bench):
    warm = {name: slowdown(bench, name, command, 5) for name, command in bench.workloads().items()}
    if len(warm) > 1:
        ratios, callgrind, _ = zip(*warm.values())
        peers = "" if bench.quick else f"callgrind {geometric_mean(callgrind):.1f}, "
        peers += f"DynamoRIO {geometric_mean(DYNAMORIO[name][0] for name in warm):.1f}"
        bench.mean("record", ratios, "x native", peer=peers, at_most=2.5)
    goals = {"indexer": 5, "cc1": 10, "cc1-tiny": None}
    for name, command in bench.workloads(goals).items():
        slowdown(bench, name, command, goals[name])
    for name, command in bench.workloads(["true"]).items():
        bench.figure("record true", 1000 * measure(bench, name, command)[1], "ms", at_most=100)

    for name, (_, _, size) in warm.items():
        bench.figure(f"file {name}", size, "MB", f"DynamoRIO {DYNAMORIO[name][1]}")
    if len(warm) > 1:
        shares = [size / DYNAMORIO[name][1] for name, (_, _, size) in warm.items()]
        bench.figure("file, mean", sum(shares) / len(shares), "x DynamoRIO", at_most=0.5)
