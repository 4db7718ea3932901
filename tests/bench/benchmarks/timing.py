"""Decoding Intel PT that has hardware's timing packets, against libipt's block decoder."""
from pathlib import Path

from benchmarks.report import libipt_seconds

# One that is sparse in indirect branches, and one that is dense.
WORKLOADS = ("gzip", "lua")


def measure(bench, name, packets):
    bench.output([bench.program("bench/retime"), packets, bench.recording(name), "timed.data"])
    instructions = bench.rows("summary -i timed.data")[0]["instructions"]
    [seconds] = bench.compare("vtrace report functions -i timed.data -j1")
    speed = f"{instructions / seconds / 1e6:.0f} M instructions/s"
    if bench.quick:
        bench.figure(f"{packets} {name}", seconds, "s", speed)
    else:
        libipt = libipt_seconds(bench, "timed.data", instructions)
        bench.figure(f"{packets} {name}", libipt / seconds, "x libipt",
                     f"{speed}; libipt {instructions / libipt / 1e6:.0f} M", at_least=10)
    Path("timed.data").unlink()


def run(bench):
    for name in bench.workloads(bench.chosen or WORKLOADS):
        for packets in ("mtc", "cyc"):
            measure(bench, name, packets)
