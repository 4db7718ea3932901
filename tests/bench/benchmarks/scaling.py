"""Time against the length of the trace: the usual work, and ten times that."""
from pathlib import Path

from inputs import LONG


def seconds(bench, name):
    record = bench.execute(f"vtrace record --source soft -o scaling.data -- {bench.commands[name]}")
    report = bench.execute("vtrace report -i scaling.data")
    Path("scaling.data").unlink()
    return record, report


def run(bench):
    for long in bench.workloads(LONG):
        short = long.removesuffix("-long")
        for step, once, often in zip(("record", "report"), seconds(bench, short), seconds(bench, long)):
            bench.figure(f"{step} {long}", often / once, f"x {short}", f"{often:.1f} s", at_most=10)
